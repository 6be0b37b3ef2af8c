#include "base/log.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "launch/guardian.h"

namespace gradwell {

void RunCommand(Flags& flags) {
  std::vector<std::string> command;
  flags.Trailing("COMMAND", command, "What each trainer runs, after --");
  LauncherFlags launcher(flags);
  flags.Parse();
  const Program trainer = Guarded(OwnExecutable(), command);

  AllowManyConnections();
  LocalCluster cluster(OwnExecutable(), launcher.Resolve());
  Log(LogLevel::kInfo, "the cluster is {}", cluster.address());
  cluster.StartTrainers(trainer, launcher.trainers(), LocalCluster::Restart::kAfterAnyFailure);
  cluster.AwaitTrainers();
  cluster.Finish([&] { cluster.CheckpointUnlessTasksWereRun(); });
}

void GuardianCommand(Flags& flags) {
  std::vector<std::string> command;
  flags.Trailing("COMMAND", command, "What to run, after --");
  flags.Parse();
  Guard(command);
}

}  // namespace gradwell
