#include "base/machine_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/cgroup.h"

namespace gradwell {

size_t PhysicalMemoryBytes() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

size_t UsableMemoryBytes(const std::string& root) {
  return std::min<size_t>(PhysicalMemoryBytes(), CgroupMemoryBytes(root).value_or(SIZE_MAX));
}

uint64_t ResidentBytes(pid_t pid) {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream("/proc/" + std::to_string(pid) + "/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace gradwell
