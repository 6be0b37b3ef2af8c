#include "server/server.h"

#include <sys/resource.h>

#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "shard/fixed_placement.h"

namespace gradwell {
namespace {

// Each client thread takes a descriptor for each server thread, and the usual soft limit is 1024.
void AllowManyConnections() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void ServerCommand(Flags& flags) {
  ServerOptions options;
  flags.Value(
      "--listen HOST:PORT", [&](const std::string& text) { options.listen = Address::Parse(text); },
      "Where to listen (default: loopback, on a port that the system chooses)");
  flags.Count("--shards N", options.shard_count, 1, kMaxShardCount,
              fmt::format("Shards in the whole cluster, the same on every server (default: {})",
                          options.shard_count));
  flags.Count("--threads N", options.threads, 1, kMaxLaneCount,
              "Threads that serve shards (default: half of the cores)");
  flags.ByteSize("--memory-limit SIZE", options.memory_limit_bytes,
                 "Most memory for parameters, such as 16G (default: the machine's)");
  flags.Parse();

  AllowManyConnections();
  const Server server(options);
  Print("{}\n", server.address().ToString());
  FlushResults();
  WaitForInterrupt();
}

}  // namespace gradwell
