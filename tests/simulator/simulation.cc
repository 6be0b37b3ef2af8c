#include "simulator/simulation.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "records/keys.h"
#include "simulator/faults.h"
#include "simulator/liveness.h"

namespace gradwell::sim {
namespace {

using enum BrokenRule;

bool IsAnyBroken(std::initializer_list<BrokenRule> rules) {
  return std::any_of(rules.begin(), rules.end(), IsBroken);
}

// A run with a broken rule always gets the features that the rule is about.
DatasetRecord ChooseDataset(World& world, Mode mode) {
  Random& random = world.random;
  // Long enough that most rewinds, and most lasting faults, find work under way.
  DatasetRecord dataset = {.tasks = 4, .passes = world.has_checkpoints ? 5U : 2U};
  if (mode == Mode::kLiveness) dataset.passes = 10;
  const bool needs_sync = IsAnyBroken({kOneRound, kNamedPulls});
  if (!needs_sync && (!IsBroken(kNone) || world.Chance(3))) return dataset;
  dataset.pacing =
      Pacing::Of(needs_sync || !world.Chance(3) ? Consistency::kSync : Consistency::kSsp,
                 1 + random.Below(4), random.Below(3));
  dataset.batches = 4 + random.Below(5);
  dataset.tasks = dataset.grid().rounds_per_pass();
  return dataset;
}

void Configure(World& world, Mode mode) {
  Random& random = world.random;
  world.shards = 2 + random.Below(3);
  world.replicas = std::array{1, 2, 2, 2, 3, 3}[random.Below(6)];
  const uint32_t servers = 2 + random.Below(3);
  world.lanes = world.Chance(4) ? 2 : 1;
  world.frame_weight = world.Chance(3) || IsBroken(kWholeParts) ? 1 : Exchange::kFrameWeight;
  if (world.Chance(4) || IsBroken(kWholeParts)) world.piece_bytes = 12;
  world.chain = {
      .lease = kLease,
      .max_log_bytes = world.Chance(4) ? 2 * kKiB : kMiB,
      .chunk_bytes = world.Chance(2) && world.piece_bytes == kBlockBytes ? size_t{64} : kKiB,
      .max_kept_bytes = world.Chance(4) ? 1 : kMiB,
      .disk_deadline = IsBroken(kDiskDeadline) ? Seconds::max() : kDiskPatience,
      .lanes = world.lanes};
  world.has_checkpoints =
      world.Chance(2) || IsAnyBroken({kTasksFirst, kGenerations, kOneRound, kDiskDeadline});
  const Settings settings = {servers, world.shards, world.replicas, /*lease_seconds=*/1};
  world.store.Perform(Transaction{
      .puts = {{keys::kSettings, Encode(settings)},
               {kQueueKey, Encode(QueueRecord::Unstarted(ChooseDataset(world, mode)))}}});
  world.model_grows_at = mode == Mode::kLiveness ? UINT64_MAX : 4 * kLeaseTicks;

  // A server's fair share just fits, and more copies fit only until the model has grown.
  if (world.Chance(5) || IsBroken(kHeadroom)) {
    const size_t share = DivideUp(world.shards * std::min(world.replicas, servers), servers);
    world.memory_limit = share *
                         FullShardBytes(world.shards, world.store.queue().pacing.is_sync()) / 100 *
                         (110 + random.Below(30));
  }
}

void CheckSafety(Cluster& cluster) {
  const World& world = cluster.world();
  RunWithPassingFaults(cluster, 7 * kLeaseTicks);
  cluster.ledger().closing = true;
  // The audit is repeated if the placement changes under it.
  for (std::optional<Revision> version; version != world.store.roster()->placed_at;) {
    cluster.StepUntil(
        [&] { return !cluster.has_timers() && !cluster.IsRepairing() && cluster.IsIdle(); },
        "all to settle after the faults have stopped");
    version = world.store.roster()->placed_at;
    cluster.Audit();
  }
  if (world.store.placement().generation != Generation{}) {
    for (const bool told : std::span(cluster.ledger().told).subspan(1)) {
      cluster.Note(told ? "(pushers that were told of a loss)"
                        : "(pushers that came through rewinds whole)");
    }
  }
  cluster.CheckCounts();
  cluster.CompareCopies();
}

void CheckLiveness(Cluster& cluster) {
  RunWithPassingFaults(cluster, cluster.world().random.Below(2 * kLeaseTicks));
  RunWithLastingFaults(cluster);
  cluster.ledger().closing = true;
  cluster.StepUntil([&] { return cluster.IsIdle(); }, "the last pushes");
  cluster.Audit();
  cluster.CheckCounts();
}

}  // namespace

void Simulate(uint64_t seed, Mode mode, MemoryPool& pool, bool trace, Tally& tally) {
  World world(seed, pool);
  Configure(world, mode);
  ++tally[fmt::format("(runs under {})", ConsistencyName(world.store.queue().pacing.consistency))];
  if (world.memory_limit) ++tally["(runs with a memory limit)"];
  if (world.piece_bytes < kBlockBytes) ++tally["(runs with tables of several pieces)"];
  try {
    Cluster cluster(world, trace, tally);
    mode == Mode::kSafety ? CheckSafety(cluster) : CheckLiveness(cluster);
  } catch (const Excused&) {
    ++tally["(runs that lost a shard with no checkpoint, as was reported)"];
  }
  tally["transaction with an unknown outcome"] += world.store.unknown_outcomes();
}

}  // namespace gradwell::sim
