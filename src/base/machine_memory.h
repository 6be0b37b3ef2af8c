// How much memory a process may take.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace gradwell {

size_t PhysicalMemoryBytes();
// The least of that and the limits of this process's cgroup and those above it, in either version.
// `root` is put before the paths of /proc and /sys.
size_t UsableMemoryBytes(const std::string& root = "");

// What a process has in memory. Zero if that cannot be read.
uint64_t ResidentBytes(pid_t pid);

}  // namespace gradwell
