#include "base/machine_memory.h"

#include <unistd.h>

#include <algorithm>

#include "base/cgroup.h"

namespace gradwell {

size_t PhysicalMemoryBytes() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

size_t UsableMemoryBytes(const std::string& root) {
  return std::min<size_t>(PhysicalMemoryBytes(), CgroupMemoryBytes(root).value_or(SIZE_MAX));
}

}  // namespace gradwell
