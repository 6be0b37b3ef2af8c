#include <unistd.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/standard_streams.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace gradwell {

// It watches its parent's id, since the kernel's signal would come when the thread that started it
// ends, and a pipe would be kept open by the parent's other children.
void LauncherCommand(Flags& flags) {
  uint32_t parent = 0;
  flags.Count("--parent PID", parent, 1, INT32_MAX, "The process that is starting this one");
  const LauncherFlags launcher(flags);
  flags.Parse();
  QueueStandardStreams();
  LocalClusterOptions options = launcher.Resolve();
  options.longest_restart_delay = Seconds(1);

  CatchInterrupts();
  AllowManyConnections();
  LocalCluster cluster(OwnExecutable(), options);
  cluster.Run([&] {
    cluster.WarnIfUnprotected();
    PrintNow(cluster.address());
    for (bool has_lost = false; getppid() == static_cast<pid_t>(parent);) {
      try {
        cluster.Poll(Seconds(1));
      } catch (const DataLoss& loss) {
        // The store stays up, so that clients learn of the loss and do not time out.
        if (!std::exchange(has_lost, true)) Log(LogLevel::kError, "{}", loss.what());
      }
    }
  });
}

}  // namespace gradwell
