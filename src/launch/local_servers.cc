#include "launch/local_servers.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "membership/cluster_address.h"
#include "server/server.h"

namespace gradwell {

std::vector<std::string> CommandLine(const std::string& executable, const std::string& command,
                                     LogLevel level) {
  return {executable, command, fmt::format("--log-level={}", LogLevelName(level))};
}

void ShareMachine(uint32_t server_count, std::vector<std::string>& arguments) {
  arguments.push_back(fmt::format("--threads={}", DefaultServerThreads(server_count)));
  arguments.push_back(fmt::format("--memory-limit={}", DefaultMemoryLimit(server_count)));
}

LocalServers StartLocalServers(Supervisor& supervisor, const std::string& executable,
                               uint32_t count, uint32_t shard_count) {
  if (count > shard_count) {
    Fail("{} servers cannot share {} shards (pass a larger --shards)", count, shard_count);
  }
  std::vector<std::string> arguments = CommandLine(executable, "server");
  arguments.push_back(fmt::format("--shards={}", shard_count));
  ShareMachine(count, arguments);

  LocalServers servers;
  const auto addresses = std::make_shared<std::vector<std::string>>(count);
  for (uint32_t i = 0; i < count; ++i) {
    servers.pids.push_back(supervisor.Start(
        {.name = "server",
         .arguments = arguments,
         .on_line = [addresses, i](std::string_view line) { (*addresses)[i] = line; },
         .is_daemon = true,
         .environment = {fmt::format("{}=", kClusterVariable)}}));
  }
  while (std::find(addresses->begin(), addresses->end(), "") != addresses->end()) {
    supervisor.Poll(std::chrono::seconds(1));
  }
  servers.address = fmt::format("static://{}", fmt::join(*addresses, ","));
  return servers;
}

}  // namespace gradwell
