#include "base/process_usage.h"

#include <fmt/core.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

namespace gradwell {
namespace {

Seconds TimeOn(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

uint64_t ResidentBytes(pid_t pid) {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
}

Seconds ProcessTime() { return TimeOn(CLOCK_PROCESS_CPUTIME_ID); }

Seconds ThreadTime() { return TimeOn(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace gradwell
