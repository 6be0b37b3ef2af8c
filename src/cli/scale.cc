#include "membership/scale.h"

#include "base/fail.h"
#include "base/interrupt.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace gradwell {

void ScaleCommand(Flags& flags) {
  std::string address;
  uint32_t servers = 0;
  bool no_wait = false;
  AddClusterFlag(flags, address);
  flags.Count("--servers N", servers, 1, kMaxShardCount, "How many servers are to hold shards");
  flags.Switch("--no-wait", no_wait, "Do not wait for the shards to move");
  flags.Parse();
  RequireStore(address);
  if (servers == 0) Fail("give --servers");

  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter = Waiter(std::nullopt, check_interrupt).Outspoken();
  const ClusterStore store = LookInto(address, waiter);
  SetDesiredServers(store.keys(), servers, waiter);
  if (no_wait) return;
  for (;;) {
    const ClusterStatus status = ReadStatus(store.keys(), waiter);
    if (!status.loss.empty()) throw DataLoss(status.loss);
    if (!status.settings || status.settings->servers != servers)
      throw Error("another command has changed the number of servers");
    if (status.problems.empty()) break;
    waiter.Pause(Seconds(0.05),
                 [&] { return "the cluster to settle: " + ListSome(status.problems); });
  }
  Print("the cluster has {}\n", Counted(servers, "server"));
}

}  // namespace gradwell
