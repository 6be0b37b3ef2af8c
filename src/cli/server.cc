#include "server/server.h"

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/parse.h"
#include "base/random.h"
#include "base/standard_streams.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/spill_flag.h"
#include "membership/agent_wait.h"
#include "membership/cluster_address.h"
#include "server/meter.h"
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
  flags.Count("--threads N", options.threads, 1, kMaxReactorCount,
              "Threads that serve shards (default: half of the cores)");
  flags.ByteSize(
      "--memory-limit SIZE", options.memory_limit_bytes,
      "Most memory for parameters, such as 16G (default: 80% of the cgroup's or the machine's)");
  std::string spill_directory;
  AddSpillFlag(flags, spill_directory);
  std::optional<uint64_t> agent;
  Seconds agent_timeout = kDefaultAgentTimeout;
  flags.Value(
      "--agent ID",
      [&](const std::string& text) {
        if (!(agent = ParseHex(text))) Fail("{} is not an agent's id", Quoted(text));
      },
      "The agent that started this server, which it waits for and then names in its record");
  flags.Duration(
      "--agent-timeout TIME", Seconds(0.01), [&](Seconds time) { agent_timeout = time; },
      fmt::format("How long to wait for that (default: {}s)", agent_timeout.count()));
  flags.Parse();
  QueueStandardStreams();
  AllowManyConnections();
  const bool is_fixed = daemon.cluster.empty() || !FixedServersOf(daemon.cluster).empty();
  if (shards && !is_fixed) Fail("in a cluster with a store, --shards is a flag of the master");
  if (agent) RequireStore(daemon.cluster);
  if (!spill_directory.empty())
    options.spill_file = OpenSpillFile(spill_directory, options.memory_limit_bytes);

  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter(std::nullopt, check_interrupt);
  options.credentials = daemon.membership.credentials = Credentials::Inherited();
  Endpoint endpoint =
      OpenEndpoint(daemon.endpoint, is_fixed ? "" : daemon.cluster, options.credentials, waiter);
  PrintNow(endpoint.frames.advertised.ToString());
  UsageBoard usage;
  options.usage = &usage;
  const HttpServer::Measure measure = [&](Metrics& metrics) { usage.Measure(metrics); };
  if (is_fixed) {
    options.shard_count = shards.value_or(options.shard_count);
    const Server server(endpoint.frames.listener, options);
    const HttpServer::Attachment probes(
        *endpoint.http, [] { return ""; }, measure);
    WaitForInterrupt();
  }
  Member self = endpoint.Self(roles::kServer);
  self.incarnation = Incarnation{UniqueNumber()};
  self.reactors = options.threads;
  if (agent) {
    Waiter limited(agent_timeout, check_interrupt);
    self.agent = AwaitAgent(daemon.cluster, *agent, daemon.membership, limited);
  }
  Membership membership(daemon.cluster, self, daemon.membership, waiter);
  const HttpServer::Attachment probes(
      *endpoint.http, [&] { return WhyNotServing(membership); }, measure);
  RunRegisteredServer(membership, endpoint.frames.listener, options, check_interrupt);
}

}  // namespace gradwell
