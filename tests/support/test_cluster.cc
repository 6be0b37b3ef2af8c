#include "support/test_cluster.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

namespace gradwell {

Waiter PatientWaiter() {
  static const std::function<void()> no_interrupt;
  return {kPatience, no_interrupt};
}

std::string OwnLoopbackHost() {
  const pid_t pid = getpid();  // At most 22 bits.
  return fmt::format("127.{}.{}.{}", 64 + (pid >> 16), (pid >> 8) & 255, pid & 255);
}

TestCluster::TestCluster(size_t servers, std::vector<std::string> flags)
    : flags_(std::move(flags)), servers_(servers) {
  for (Process& server : servers_) server.address = {OwnLoopbackHost(), 0};
  for (size_t server = 0; server < servers; ++server) Restart(server);
}

std::string TestCluster::address() const {
  std::string list;
  for (const Process& server : servers_)
    list += (list.empty() ? "" : ",") + server.address.ToString();
  return "static://" + list;
}

Client TestCluster::Connect(ClientOptions options) const {
  if (options.timeout == ClientOptions().timeout) options.timeout = kPatience;
  return Client::Connect(address(), std::move(options));
}

void TestCluster::Kill(size_t server) { servers_[server].supervisor.reset(); }

void TestCluster::Restart(size_t server) {
  Kill(server);
  Process& process = servers_[server];
  std::vector<std::string> arguments = {
      std::filesystem::path(OwnExecutable()).replace_filename("gradwell"), "server",
      "--listen=" + process.address.ToString()};
  arguments.insert(arguments.end(), flags_.begin(), flags_.end());
  process.address = {};
  process.supervisor = std::make_unique<Supervisor>();
  process.pid = process.supervisor->Start(
      {.name = "the server",
       .arguments = arguments,
       .on_line = [&process](std::string_view line) { process.address = Address::Parse(line); },
       .is_daemon = true});
  while (process.address.port == 0) process.supervisor->Poll(kPatience);
}

void TestCluster::Pause(size_t server) const {
  kill(pid(server), SIGSTOP);
  waitpid(pid(server), nullptr, WUNTRACED);
}

void TestCluster::Resume(size_t server) const { kill(pid(server), SIGCONT); }

}  // namespace gradwell
