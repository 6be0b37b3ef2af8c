#include "base/fail.h"
#include "base/interrupt.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "client/core.h"
#include "client/open_dataset.h"

namespace gradwell {

void StopCommand(Flags& flags) {
  std::string address;
  std::string name;
  flags.Positional("DATASET", name, "As `gradwell status` names it");
  AddClusterFlag(flags, address);
  flags.Parse();
  RequireStore(address);

  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter = Waiter(std::nullopt, check_interrupt).Outspoken();
  // Joining would make a cluster of a misspelt name.
  LookInto(address, waiter);
  const Client client = ClientCore::Connect({.store = address, .role = roles::kLauncher},
                                            {.check_interrupt = check_interrupt});
  const auto dataset = FindDataset(*ClientCore::ConnectionOf(client), name);
  if (!dataset) Fail("the cluster has no dataset {}", Quoted(name));
  ReadDataset(client, dataset, /*prefetch=*/1).Stop();
  Print("dataset {} has ended\n", Quoted(name));
}

}  // namespace gradwell
