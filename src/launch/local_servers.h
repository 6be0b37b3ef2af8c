#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/log.h"
#include "launch/supervisor.h"

namespace gradwell {

// Servers with no store, on loopback, at ports that the system chose.
struct LocalServers {
  std::string address;  // Of the cluster.
  std::vector<pid_t> pids;
};

// The arguments that run one of the executable's commands.
std::vector<std::string> CommandLine(const std::string& executable, const std::string& command,
                                     LogLevel level = GetLogLevel());

// Gives a server its part of this machine's cores and memory, as one of `server_count`.
void ShareMachine(uint32_t server_count, std::vector<std::string>& arguments);

// Returns once all are listening. They last as long as the supervisor.
LocalServers StartLocalServers(Supervisor& supervisor, const std::string& executable,
                               uint32_t count, uint32_t shard_count);

}  // namespace gradwell
