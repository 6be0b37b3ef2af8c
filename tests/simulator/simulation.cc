#include "simulator/simulation.h"

#include <algorithm>

#include "base/broken_rule.h"
#include "simulator/faults.h"
#include "simulator/liveness.h"

namespace gradwell::sim {
namespace {

using enum BrokenRule;

// A run with a broken rule always gets the features that the rule is about.
bool IsAnyBroken(std::initializer_list<BrokenRule> rules) {
  return std::ranges::any_of(rules, IsBroken);
}

void ConfigureCluster(World& world) {
  Random& random = world.random;
  const uint32_t shards = 2 + random.Below(3);
  const uint32_t servers = std::min<uint32_t>(2 + random.Below(3), shards);
  world.master = {
      .servers = servers,
      .shards = shards,
      .replicas = std::min(std::array{1U, 2U, 2U, 2U, 3U, 3U}[random.Below(6)], servers),
      .lease = std::chrono::duration_cast<std::chrono::seconds>(kLease),
      .failover = world.Chance(4) ? kLease : 0.4 * kLease,
      .queue = {4 * kLease, kLease, /*window=*/4},
      .placer = {.first_shunning = kLease / 4}};
  if (world.Chance(2) || IsAnyBroken({kTasksFirst, kGenerations, kOneRound, kDiskDeadline}))
    world.master.checkpoints = {"/checkpoints", kLease / 2, 1 + random.Below(3)};
  world.reactors = world.Chance(4) ? 2 : 1;
  if (world.Chance(3) || IsBroken(kWholeParts)) world.sizes.frame_weight = 1;
  if (world.Chance(4) || IsBroken(kWholeParts)) world.sizes.piece_bytes = 12;
  world.chain = {.max_log_bytes = world.Chance(4) ? 2 * kKiB : kMiB,
                 .chunk_bytes = world.Chance(2) && world.sizes.piece_bytes == kBlockBytes
                                    ? size_t{256}
                                    : 4 * kKiB,
                 .changes_frame_bytes = world.Chance(2) ? kKiB : kMiB,
                 .max_kept_bytes = world.Chance(4) ? 1 : kMiB};
}

void ConfigureWorkload(World& world, Workload& workload, Mode mode) {
  Random& random = world.random;
  const bool needs_sync = IsAnyBroken({kOneRound, kNamedPulls});
  const uint32_t days = 1 + random.Below(2);
  for (uint32_t day = 0; day < days; ++day) {
    // Long enough that most rewinds, and most lasting faults, find work under way.
    DatasetOptions options = {.passes = mode == Mode::kDays ? 1 : 4 / days, .batches_per_task = 3};
    if (needs_sync || (IsBroken(kNone) && !world.Chance(3))) {
      options.consistency = needs_sync || !world.Chance(3) ? Consistency::kSync : Consistency::kSsp;
      options.round_size = 1 + random.Below(4);
      options.staleness = random.Below(3);
    } else if (day == 0 && mode != Mode::kLiveness && world.Chance(8)) {
      workload.fatal_row = 1 + random.Below(12);
    }
    workload.AddDataset(options.consistency == Consistency::kAsync ? 12 : 4 + random.Below(5),
                        options);
    ++world.tally[fmt::format("(datasets under {})", ConsistencyName(options.consistency))];
  }
  // It may push seldom enough for a checkpoint to hold all that it has done.
  if (world.has_checkpoints() && mode != Mode::kLiveness && world.Chance(2))
    workload.push_interval = 2 * kLease;
  if (IsAnyBroken({kReadLease, kWaitOutLease}))
    workload.push_interval = workload.read_interval = {};
  workload.model_grows_at =
      mode == Mode::kLiveness ? Clock::time_point::max() : After(Clock::now(), 5 * kLease);

  // A server's fair share just fits, and more copies fit only until the model has grown.
  if (mode == Mode::kDays) {
    workload.days.emplace(world);
  } else if (world.Chance(5) || IsBroken(kHeadroom)) {
    const MasterOptions& master = world.master;
    const size_t share = DivideUp(*master.shards * *master.replicas, *master.servers);
    world.memory_limit = share * workload.FullShardBytes() / 100 * (110 + random.Below(30));
    ++world.tally["(runs with a memory limit)"];
  } else if (IsBroken(kStoredSegments) || (IsBroken(kNone) && world.Chance(3))) {
    workload.events.emplace(world, /*may_have_poison=*/mode == Mode::kSafety);
  }
}

void CheckSafety(Cluster& cluster) {
  World& world = cluster.world();
  // Most runs have their faults while they train, and the others while they start.
  if (!world.Chance(4))
    cluster.RunUntil([&] { return !world.store.queues().empty(); }, "the start");
  RunWithPassingFaults(cluster, (cluster.workload().days ? 20 : 7) * kLease);
  cluster.Settle();
  if (world.store.placement().generation != Generation{}) {
    cluster.Note(cluster.workload().was_told_of_loss()
                     ? "(pushers that were told of a loss)"
                     : "(pushers that came through rewinds whole)");
  }
  cluster.Audit(/*compares_copies=*/true);
}

void CheckLiveness(Cluster& cluster) {
  RunWithPassingFaults(cluster, cluster.world().kernel.Between({}, 2 * kLease));
  RunWithLastingFaults(cluster);
  cluster.Audit(/*compares_copies=*/false);
}

}  // namespace

void Simulate(uint64_t seed, Mode mode, Tally& tally) {
  World world(seed, tally);
  Workload workload(world);
  ConfigureCluster(world);
  ConfigureWorkload(world, workload, mode);
  world.spills =
      IsBroken(kNone) && !world.memory_limit && mode != Mode::kLiveness && world.Chance(3);
  if (world.spills) ++world.tally["(runs with rows on disk)"];
  try {
    Cluster cluster(world, workload);
    mode == Mode::kLiveness ? CheckLiveness(cluster) : CheckSafety(cluster);
  } catch (const Excused& loss) {
    ++tally[fmt::format("(runs that lost {})", loss.what)];
  }
}

}  // namespace gradwell::sim
