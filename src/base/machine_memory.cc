#include "base/machine_memory.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace gradwell {
namespace {

// In a container the mount shows only the end of the path, or none of it, so missing files and
// "max" are passed over alike.
size_t LeastLimit(const std::string& mount, std::filesystem::path group, const char* file,
                  size_t least) {
  for (;; group = group.parent_path()) {
    size_t limit = 0;
    if (std::ifstream(mount + (group / file).string()) >> limit) least = std::min(least, limit);
    if (group == group.parent_path()) return least;
  }
}

}  // namespace

size_t PhysicalMemoryBytes() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

size_t UsableMemoryBytes(const std::string& root) {
  size_t usable = PhysicalMemoryBytes();
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(groups, number, ':') &&
                                               std::getline(groups, controllers, ':') &&
                                               std::getline(groups, group);) {
    if (controllers.empty()) {
      usable = LeastLimit(root + "/sys/fs/cgroup", group, "memory.max", usable);
    } else if (controllers == "memory") {
      usable = LeastLimit(root + "/sys/fs/cgroup/memory", group, "memory.limit_in_bytes", usable);
    }
  }
  return usable;
}

}  // namespace gradwell
