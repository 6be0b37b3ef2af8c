#include "base/environment.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <thread>

#include "base/cgroup.h"
#include "base/fail.h"

namespace gradwell {

std::string Variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

void SetVariable(const char* name, const std::string& value) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (setenv(name, value.c_str(), 1) != 0) FailWithErrno(errno, fmt::format("cannot set {}", name));
}

std::string UserDirectory(const char* variable, const char* in_home) {
  if (const std::string base = Variable(variable); !base.empty()) return base + "/gradwell";
  const std::string home = Variable("HOME");
  if (home.empty()) Fail("neither HOME nor {} is set", variable);
  return fmt::format("{}/{}/gradwell", home, in_home);
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return host.data();
}

uint32_t CountCores() {
  cpu_set_t cores;
  const uint32_t allowed = sched_getaffinity(0, sizeof cores, &cores) == 0
                               ? static_cast<uint32_t>(CPU_COUNT(&cores))
                               : std::thread::hardware_concurrency();
  return static_cast<uint32_t>(std::min<uint64_t>(allowed, CgroupCores().value_or(allowed)));
}

}  // namespace gradwell
