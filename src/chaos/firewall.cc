#include "chaos/firewall.h"

#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <string>
#include <utility>

#include "base/fail.h"

namespace gradwell {
namespace {

bool RunsWell(const std::string& commands) {
  std::string script = "PATH=$PATH:/usr/sbin:/sbin; exec >/dev/null 2>&1; " + commands;
  std::string shell = "/bin/sh";
  std::string flags = "-ec";
  const std::array<char*, 4> arguments = {shell.data(), flags.data(), script.data(), nullptr};
  pid_t pid = 0;
  if (posix_spawn(&pid, shell.c_str(), nullptr, nullptr, arguments.data(), environ) != 0)
    return false;
  int status = 0;
  while (waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return status == 0;
}

void MustRun(const std::string& commands) {
  if (!RunsWell(commands))
    Fail<Error>("cannot set up the network namespace: `{}` failed", commands);
}

// Another user than root needs a user namespace too, in which it counts as root.
bool EnterNamespace() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (user == 0) return unshare(CLONE_NEWNET) == 0;
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << fmt::format("0 {} 1", user);
  std::ofstream("/proc/self/gid_map") << fmt::format("0 {} 1", group);
  return true;
}

}  // namespace

std::optional<Firewall> Firewall::InNewNamespace() {
  // There is no way back out of a namespace, so another process tries one first.
  const std::string trial =
      fmt::format("unshare --net {} sh -ec 'ip link set lo up; nft add table inet trial'",
                  geteuid() == 0 ? "" : "--map-root-user");
  if (!RunsWell(trial) || !EnterNamespace()) return std::nullopt;
  MustRun("ip link set lo up");
  return Firewall();
}

void Firewall::DropPacketsTo(uint16_t port) {
  Clear();
  MustRun(
      fmt::format("echo 'table inet chaos {{ chain input {{ type filter hook input priority 0; "
                  "tcp dport {} drop; }}; }}' | nft -f -",
                  port));
  is_dropping_ = true;
}

void Firewall::Clear() {
  if (std::exchange(is_dropping_, false)) MustRun("nft delete table inet chaos");
}

}  // namespace gradwell
