#include "server/server.h"

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/random.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "membership/cluster_address.h"
#include "server/registration.h"

namespace gradwell {

void ServerCommand(Flags& flags) {
  DaemonFlags daemon(flags);
  ServerOptions options;
  std::optional<uint32_t> shards;
  flags.Count(
      "--shards N", shards, 1, kMaxShardCount,
      fmt::format(
          "With no store: shards in the whole cluster, the same on every server (default: {})",
          options.shard_count));
  flags.Count("--threads N", options.threads, 1, kMaxLaneCount,
              "Threads that serve shards (default: half of the cores)");
  flags.ByteSize("--memory-limit SIZE", options.memory_limit_bytes,
                 "Most memory for parameters, such as 16G (default: the machine's)");
  flags.Parse();
  AllowManyConnections();

  if (daemon.cluster.empty() || !FixedServersOf(daemon.cluster).empty()) {
    options.shard_count = shards.value_or(options.shard_count);
    Listener listener(daemon.endpoint.listen.value_or(Address{"127.0.0.1", 0}));
    const Server server(listener, options);
    PrintNow(listener.address().ToString());
    WaitForInterrupt();
  }
  if (shards) Fail("in a cluster with a store, --shards is a flag of the master");
  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter(std::nullopt, check_interrupt);
  auto [listener, address] = OpenEndpoint(daemon.endpoint, daemon.cluster, waiter);
  PrintNow(address.ToString());
  Member self = Member::Self(roles::kServer, address.ToString());
  self.incarnation = Incarnation{UniqueNumber()};
  self.lanes = options.threads;
  Membership membership(daemon.cluster, self, daemon.membership, waiter);
  RunRegisteredServer(membership, listener, options, check_interrupt);
}

}  // namespace gradwell
