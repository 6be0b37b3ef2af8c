#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "launch/supervisor.h"

namespace gradwell {

// Servers with no store, on loopback, at ports that the system chose.
struct LocalServers {
  std::string address;  // Of the cluster.
  std::vector<pid_t> pids;
};

// For a cluster whose size was not given: a server for each copy, and at least `least`. Zero stands
// for the default number of replicas, or of shards.
uint32_t DefaultServerCount(uint32_t replicas, uint32_t shards, uint32_t least = 1);

// What is said at the start of a cluster that one death would lose.
constexpr std::string_view kOneCopyWarning =
    "the cluster keeps one copy of each shard and takes no checkpoints, so the model is lost if a "
    "server dies (start it with two servers and two replicas, or with --checkpoint-dir)";

// The arguments that run one of the executable's commands.
std::vector<std::string> CommandLine(const std::string& executable, const std::string& command,
                                     LogLevel level = GetLogLevel());

// The default memory limit of each of a machine's servers, if trainers run there too.
size_t MemoryLimitBesideTrainers(uint32_t server_count);

// Gives a server its part of this machine's cores, as one of `server_count`, and its memory limit.
// Zero stands for its part of the memory.
void ShareMachine(uint32_t server_count, size_t memory_limit_bytes,
                  std::vector<std::string>& arguments);

// Returns once all are listening. They last as long as the supervisor.
LocalServers StartLocalServers(Supervisor& supervisor, const std::string& executable,
                               uint32_t count, uint32_t shard_count);

}  // namespace gradwell
