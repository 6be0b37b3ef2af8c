#include "base/fail.h"
#include "base/interrupt.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "membership/checkpoint_request.h"
#include "membership/training_end.h"
#include "records/keys.h"

namespace gradwell {

void CheckpointCommand(Flags& flags) {
  std::string address;
  Seconds timeout{60};
  bool full = false;
  bool if_used = false;
  bool unless_rewound = false;
  AddClusterFlag(flags, address);
  flags.Switch("--full", full, "Build on no earlier one, so that it can be copied alone");
  flags.Switch("--if-used", if_used, "Do nothing if no client has made a parameter yet");
  flags.Switch("--unless-rewound", unless_rewound,
               "For a job: fail if its trainers' work has been undone since they ended");
  flags.Duration(
      "--timeout TIME", Seconds(0.01), [&](Seconds time) { timeout = time; },
      fmt::format("How long to wait while no shard gets written (default: {}s)", timeout.count()));
  flags.Parse();
  RequireStore(address);

  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter(timeout, check_interrupt);
  // Joining would make a cluster of a misspelt name.
  const ClusterStore store = LookInto(address, waiter);
  if (if_used && !store.keys().Get(keys::kUsed, waiter)) return;
  if (!store.keys().Get(keys::kSettings, waiter)) Fail("no master has started {}", address);
  const Membership membership(address, Member::Self(roles::kLauncher),
                              {.credentials = Credentials::Inherited()}, waiter);
  membership.AwaitSettings(waiter);
  Print("{}\n", RequestCheckpoint(membership, waiter, full));
  if (unless_rewound) CheckNotRewound(membership, waiter);
}

}  // namespace gradwell
