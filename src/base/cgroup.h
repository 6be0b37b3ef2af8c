// The limits that a container or a batch system puts on this process, in either version of cgroups.
// `root` is put before the paths of /proc and /sys.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gradwell {

// Each is the least among this process's group and those above it, or nothing if none has one.
std::optional<uint64_t> CgroupMemoryBytes(const std::string& root = "");
// The quota of processor time, rounded up to whole cores.
std::optional<uint64_t> CgroupCores(const std::string& root = "");

}  // namespace gradwell
