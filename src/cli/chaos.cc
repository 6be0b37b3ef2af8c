#include "chaos/chaos.h"

#include <cmath>

#include "base/fail.h"
#include "base/json_library.h"
#include "base/log.h"
#include "base/standard_streams.h"
#include "checkpoint/choice.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/pacing_flags.h"
#include "cli/spill_flag.h"

namespace gradwell {
namespace {

constexpr std::array<std::pair<const char*, double>, 4> kPercentiles = {
    {{"p50", 0.5}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}}};

double Milliseconds(const ChaosResult& result, double share) {
  const std::vector<Seconds>& times = result.push_times;
  return 1e3 * times[std::llround(share * static_cast<double>(times.size() - 1))].count();
}

void PrintJson(const ChaosOptions& options, const ChaosResult& result) {
  nlohmann::ordered_json json = {{"faults", options.faults},
                                 {"faults_by_kind", result.faults},
                                 {"network_namespace", options.firewall.has_value()},
                                 {"faults_during_repair", result.faults_during_repair},
                                 {"checkpoints", result.checkpoints},
                                 {"losses_reported", result.losses_reported},
                                 {"acknowledged", result.audit.updates},
                                 {"lost", result.audit.lost},
                                 {"doubled", result.audit.doubled},
                                 {"out_of_step", result.audit.out_of_step},
                                 {"differing_shards", result.differing_shards},
                                 {"differing_served_models", result.differing_served_models}};
  for (const auto& [name, share] : kPercentiles)
    json["stall_ms"][name] = Milliseconds(result, share);
  Print("{}\n", json.dump());
}

void PrintText(const ChaosOptions& options, const ChaosResult& result) {
  Print("{}, {} of them during a repair\n", Counted(options.faults, "fault"),
        result.faults_during_repair);
  for (const auto& [kind, count] : result.faults) Print("  {:>5}  {}\n", count, kind);
  if (!options.firewall) {
    Print(
        "no port dropped packets: that takes a network namespace, `nft`, `ip`, and no --cluster\n");
  }
  Print("{}; the client without batches was told of {}\n",
        Counted(result.checkpoints, "checkpoint"),
        Counted(result.losses_reported, "loss", "losses"));
  Print("{} acknowledged: {} lost, {} doubled\n", Counted(result.audit.updates, "update"),
        result.audit.lost, result.audit.doubled);
  if (options.pacing.is_sync()) {
    Print("{} trained on another round's weights\n",
          Counted(result.audit.out_of_step, "batch", "batches"));
  }
  Print("{} whose copies differ\n", Counted(result.differing_shards, "shard"));
  Print("{} unlike the cluster's\ntime for a push:",
        Counted(result.differing_served_models, "served model"));
  for (const auto& [name, share] : kPercentiles)
    Print("  {} {:.1f} ms", name, Milliseconds(result, share));
  Print("\n");
}

}  // namespace

void ChaosCommand(Flags& flags) {
  ChaosOptions options = {.executable = OwnExecutable()};
  bool json = false;
  flags.Count("--faults N", options.faults, 1, 1'000'000,
              fmt::format("(default: {})", options.faults));
  flags.Count("--seed N", options.seed, 0, UINT64_MAX,
              "For the order of faults; their timing varies anyway (default: 0)");
  flags.Count("--servers N", options.servers, 1, kDefaultShardCount,
              fmt::format("(default: {})", options.servers));
  flags.Count("--replicas N", options.replicas, 1, kMaxReplicas,
              fmt::format("(default: {})", options.replicas));
  flags.Count("--trainers N", options.trainers, 1, 64,
              fmt::format("(default: {})", options.trainers));
  flags.Duration(
      "--lease TIME", Seconds(1),
      [&](Seconds time) { options.lease = std::chrono::ceil<std::chrono::seconds>(time); },
      fmt::format("(default: {}s)", options.lease.count()));
  flags.Text("--cluster ADDRESS", options.cluster,
             "An unused name in an etcd to run in (default: an embedded store)");
  flags.Value(
      "--checkpoint-dir DIR",
      [&](const std::string& path) { options.checkpoint_dir = CheckpointPath(path); },
      "One that holds no checkpoint yet (default: a temporary one)");
  flags.ByteSize("--memory-limit SIZE", options.memory_limit_bytes,
                 "Of each server (default with --spill-dir: 8M, so that most rows are on disk)");
  AddSpillFlag(flags, options.spill_directory);
  PacingFlags pacing(flags);
  flags.Switch("--json", json, "Print the results as one JSON object");
  flags.Parse();
  // From a namespace, an etcd would be out of reach.
  if (options.cluster.empty()) options.firewall = Firewall::InNewNamespace();
  QueueStandardStreams();
  options.pacing = pacing.Resolve();
  if (!options.spill_directory.empty() && options.memory_limit_bytes == 0)
    options.memory_limit_bytes = 8 * kMiB;
  if (!options.cluster.empty()) RequireStore(options.cluster);

  // The processes' warnings would only repeat the faults.
  const bool talks = GetLogLevel() <= LogLevel::kInfo;
  if (GetLogLevel() != LogLevel::kDebug) SetLogLevel(LogLevel::kError);
  options.on_fault = [&](uint32_t number, const std::string& fault) {
    if (talks) SayAnyway(fmt::format("fault {} of {}: {}\n", number, options.faults, fault));
  };
  const ChaosResult result = RunChaos(options);
  json ? PrintJson(options, result) : PrintText(options, result);
  if (result.audit.lost + result.audit.doubled + result.audit.out_of_step +
          result.differing_shards + result.differing_served_models >
      0)
    throw Error("the counts are wrong");
}

void CounterCommand(Flags& flags) {
  flags.Parse();
  CountForEver(Client::Connect({}, {.timeout = std::nullopt}));
}

}  // namespace gradwell
