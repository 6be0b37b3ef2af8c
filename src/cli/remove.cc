#include "base/fail.h"
#include "base/interrupt.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "membership/removal.h"

namespace gradwell {

void RemoveCommand(Flags& flags) {
  std::string address;
  Seconds timeout{10};
  AddClusterFlag(flags, address);
  flags.Duration(
      "--timeout TIME", Seconds(0.01), [&](Seconds time) { timeout = time; },
      fmt::format("How long to wait for the store (default: {}s)", timeout.count()));
  flags.Parse();
  RequireStore(address);

  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter(timeout, check_interrupt);
  const size_t keys = RemoveCluster(address, Credentials::Inherited(), waiter);
  Print("removed {} of {}\n", Counted(keys, "key"), address);
}

}  // namespace gradwell
