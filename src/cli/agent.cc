#include "agent/agent.h"

#include "agent/job.h"
#include "base/environment.h"
#include "base/fail.h"
#include "base/standard_streams.h"
#include "checkpoint/choice.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/spill_flag.h"
#include "launch/tokens.h"

namespace gradwell {

void AgentCommand(Flags& flags) {
  DaemonFlags daemon(flags);
  AgentOptions options;
  flags.Count("--servers N", options.servers, 0, JobSpec::kMaxProcesses,
              "Servers to keep running for the cluster itself, apart from jobs (default: 0)");
  flags.ByteSize("--memory-limit SIZE", options.memory_limit_bytes,
                 "Most memory for the parameters of each server that it starts, such as 16G "
                 "(default: a share of the machine's)");
  AddSpillFlag(flags, options.spill_directory);
  flags.Value(
      "--state-dir DIR",
      [&](const std::string& path) { options.state_directory = AbsolutePath(path); },
      "For uploads, logs and working directories (default: ~/.local/state/gradwell)");
  flags.ByteSize(
      "--upload-limit SIZE", options.upload_limit_bytes,
      fmt::format("For one working directory (default and most: {}M)", kMaxUploadBytes / kMiB));
  flags.Parse();
  QueueStandardStreams();
  if (!daemon.cluster.empty()) RequireStore(daemon.cluster);
  if (options.upload_limit_bytes > kMaxUploadBytes)
    Fail("--upload-limit is at most {}M", kMaxUploadBytes / kMiB);
  if (options.state_directory.empty())
    options.state_directory = AbsolutePath(UserDirectory("XDG_STATE_HOME", ".local/state"));

  SettlePaths();
  if (Variable(variables::kToken).empty()) {
    const std::string file = Variable(variables::kTokenFile);
    if (!file.empty()) Token::MakeFile(file);
  }
  SettleToken(TokenNeed::kAlways);
  AllowManyConnections();
  options.cluster = daemon.cluster;
  options.endpoint = daemon.endpoint;
  options.membership = daemon.membership;
  options.membership.credentials = Credentials::Inherited();
  RunAgent(OwnExecutable(), std::move(options), PrintNow);
}

}  // namespace gradwell
