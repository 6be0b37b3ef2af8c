#include "base/fail.h"
#include "base/interrupt.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "membership/checkpoint_request.h"
#include "membership/keys.h"

namespace gradwell {

void CheckpointCommand(Flags& flags) {
  std::string address;
  Seconds timeout{60};
  bool full = false;
  AddClusterFlag(flags, address);
  flags.Switch("--full", full, "Build on no earlier one, so that it can be copied alone");
  flags.Duration(
      "--timeout TIME", Seconds(0.01), [&](Seconds time) { timeout = time; },
      fmt::format("How long to wait while no shard gets written (default: {}s)", timeout.count()));
  flags.Parse();
  RequireStore(address);

  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter(timeout, check_interrupt);
  // Joining would make a cluster of a misspelt name.
  const ClusterStore store(address, ClusterStore::IfAbsent::kBeEmpty, kDefaultStoreTimeout, waiter);
  if (!store.keys().Get(keys::kSettings, waiter)) Fail("no master has started {}", address);
  const Membership membership(address, Member::Self(roles::kLauncher), {}, waiter);
  Print("{}\n", RequestCheckpoint(membership, waiter, full));
}

}  // namespace gradwell
