#include "simulator/liveness.h"

#include <fmt/format.h>

#include <algorithm>

namespace gradwell::sim {
namespace {

// A master may have to be replaced first, and then one server after another.
constexpr Tick kLongestStall = 10 * kLeaseTicks;
// The end of a dataset also waits for a checkpoint, and so for stuck disks to pass their deadlines.
constexpr Tick kLongestEnd = 16 * kLeaseTicks;

void BlockOthers(World& world, Host host, Host first, Host end, bool incoming, bool outgoing) {
  for (Host other = first; other < end; ++other) {
    if (other == host) continue;
    if (incoming) world.network.Block(other, host);
    if (outgoing) world.network.Block(host, other);
  }
}

const char* InflictForGood(Cluster& cluster, Host host) {
  World& world = cluster.world();
  const uint64_t kinds = host < kFirstMaster ? 10 : host < kFirstClient ? 9 : 6;
  switch (world.random.Below(kinds)) {
    case 0: cluster.Kill(host); return "lasting death";
    case 1: cluster.Pause(host, UINT64_MAX); return "lasting pause";
    case 2:
      BlockOthers(world, host, 0, kStoreHost, true, false);
      return "lasting loss of what comes in, but for the store";
    case 3:
      BlockOthers(world, host, 0, kStoreHost, false, true);
      return "lasting loss of what goes out, but for the store";
    case 4:
      BlockOthers(world, host, kStoreHost, kStoreHost + 1, true, true);
      return "lasting loss of the store";
    case 5:
      BlockOthers(world, host, 0, kServerHosts, true, true);
      return "lasting loss of the servers";
    case 6:
    case 7: world.network.DropAtPort(host); return "lasting port that drops packets";
    case 8: world.stuck_disks.insert(host); return "lasting stuck disk";
    default:
      BlockOthers(world, host, kFirstMaster, kFirstClient, true, true);
      return "lasting loss of the masters";
  }
}

// Those whose loss leaves every shard a copy.
std::set<Host> ChooseServers(World& world) {
  std::set<Host> chosen;
  const auto is_spared = [&](const Copy& copy) { return !chosen.contains(HostOf(copy.server)); };
  const auto survives = [&](const Chain& chain) {
    return std::any_of(chain.members.begin(), chain.members.end(), is_spared);
  };
  const std::vector<Chain>& chains = world.store.placement().chains;
  const std::vector<Node>& nodes = world.store.placement().nodes;
  for (int tries = 0; tries < 3; ++tries) {
    const auto [host, is_new] =
        chosen.insert(HostOf(nodes[world.random.Below(nodes.size())].incarnation));
    if (is_new && !std::all_of(chains.begin(), chains.end(), survives)) chosen.erase(host);
  }
  return chosen;
}

// Until then, the master may be about to remove the very copy that is chosen for the core.
void AwaitCalm(Cluster& cluster) {
  World& world = cluster.world();
  Revision version{};
  Tick calm_since = 0;
  const auto is_calm = [&] {
    const bool has_changed =
        std::exchange(version, world.store.roster()->placed_at) != world.store.roster()->placed_at;
    if (has_changed || cluster.has_timers() || cluster.IsRepairing() || !cluster.ledger().created)
      calm_since = world.now;
    return world.now > calm_since + kLeaseTicks;
  };
  cluster.StepUntil(is_calm, "the passing faults to be repaired");
}

// Fails once a count has not risen for too long.
class Watchdog {
 public:
  Watchdog(const World& world, const char* what) : world_(&world), what_(what), rose_(world.now) {}

  void See(uint64_t count, Tick longest) {
    if (std::exchange(count_, count) != count) rose_ = world_->now;
    if (world_->now <= rose_ + longest) return;
    throw Violation(Symptom::kNoProgress,
                    fmt::format("{} stood still for {} leases, though the core is healthy", what_,
                                longest / kLeaseTicks));
  }

 private:
  const World* world_;
  const char* what_;
  Tick rose_;
  uint64_t count_ = 0;
};

}  // namespace

void RunWithLastingFaults(Cluster& cluster) {
  World& world = cluster.world();
  AwaitCalm(cluster);
  if (world.store.queue().finished())
    cluster.Note("(runs whose dataset ended before the lasting faults)");

  std::set<Host> victims = ChooseServers(world);
  if (world.Chance(2)) victims.insert(kFirstMaster + world.random.Below(2));
  if (world.Chance(2)) victims.insert(kFirstTrainer + world.random.Below(2));
  for (const Host host : victims) cluster.Note(InflictForGood(cluster, host), host);

  // By then, repairs have filled whatever memory they are going to.
  world.model_grows_at = world.now + 4 * kLeaseTicks;
  const Tick pushes_end = world.model_grows_at + kLongestStall;
  Watchdog pushing(world, "pushing");
  Watchdog training(world, "training");
  for (; world.now < pushes_end || !world.store.queue().ended(); cluster.Step()) {
    pushing.See(cluster.ledger().acknowledged[1], kLongestStall);
    const QueueRecord& queue = world.store.queue();
    if (queue.ended()) continue;
    training.See(queue.DoneAmong(0, queue.tasks * queue.passes),
                 queue.finished() ? kLongestEnd : kLongestStall);
  }
}

}  // namespace gradwell::sim
