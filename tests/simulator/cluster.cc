#include "simulator/cluster.h"

#include <fmt/format.h>

#include <algorithm>

#include "simulator/master.h"
#include "simulator/server.h"
#include "simulator/trainers.h"

namespace gradwell::sim {
namespace {

constexpr int kRoundsInTick = 2;

}  // namespace

Cluster::Cluster(World& world, bool trace, Tally& tally)
    : world_(&world), trace_(trace), tally_(&tally) {
  ledger_.AddDataset(world.stored_queue.Dataset());
  for (Host host = 0; host < kStoreHost; ++host) Start(host);
}

void Cluster::Start(Host host) {
  const Incarnation self{++lives_ * kStoreHost + host};
  std::unique_ptr<Process>& process = slots_[host].process;
  if (host < kFirstMaster) {
    process = std::make_unique<Server>(*world_, self);
  } else if (host < kFirstClient) {
    process = std::make_unique<Master>(*world_, self);
  } else if (host < kFirstTrainer) {
    process = std::make_unique<Pusher>(*world_, self, ledger_);
  } else if (world_->stored_queue.pacing.has_rounds()) {
    process = std::make_unique<RoundTrainer>(*world_, self, ledger_);
  } else {
    process = std::make_unique<TaskTrainer>(*world_, self, ledger_);
  }
}

bool Cluster::IsAlive(Incarnation server) const {
  const std::unique_ptr<Process>& process = slots_[HostOf(server)].process;
  return process && process->self() == server;
}

void Cluster::Step() {
  ++world_->now;
  for (; !timers_.empty() && timers_.begin()->first <= world_->now; timers_.erase(timers_.begin()))
    timers_.begin()->second();
  std::erase_if(world_->store.leases,
                [this](const auto& lease) { return lease.second < world_->now; });
  for (int round = 0; round < kRoundsInTick; ++round) {
    const uint64_t first = world_->random.Below(kStoreHost);
    for (Host i = 0; i < kStoreHost; ++i) {
      Slot& slot = slots_[(first + i) % kStoreHost];
      if (slot.process && slot.paused_until <= world_->now) slot.process->Run();
    }
    if (auditor_) auditor_->Run();
  }
  if (world_->now < world_->store_down_until) return;
  std::erase_if(world_->writes, [this](const std::shared_ptr<Write>& write) {
    if (write->due <= world_->now) Commit(*write);
    return write->applied.has_value();
  });
}

void Cluster::Commit(Write& write) {
  View& store = world_->store;
  write.applied = write.tenure == store.tenure &&
                  write.placement_version == store.placement_version &&
                  !(write.unused && store.used);
  if (write.tenure != store.tenure) Note("write by a deposed master");
  if (!*write.applied) return;
  if (write.queue) world_->stored_queue = *write.queue;
  if (write.checkpoints) {
    if (write.checkpoints->prepared)
      Note(store.checkpoints.prepared ? "(checkpoints)" : "(rewinds)");
    store.checkpoints = *write.checkpoints;
  }
  if (!write.placement) return;
  CheckLoss(*write.placement);
  store.placement = std::make_shared<Placement>(Placement::Decode(write.placement->Encode()));
  ++store.placement_version;
  if (trace_) PrintPlacement();
}

bool Cluster::IsRepairing() const {
  const size_t copies = std::min(world_->replicas, world_->store.desired_servers);
  const auto is_whole = [&](const Chain& chain) {
    return !chain.moving() && !chain.restoring && chain.members.size() >= copies &&
           std::all_of(chain.members.begin(), chain.members.end(), [&](const Copy& copy) {
             return IsAlive(copy.server) && HostOf(copy.server) < world_->store.desired_servers;
           });
  };
  const std::vector<Chain>& chains = world_->store.placement->chains;
  return !std::all_of(chains.begin(), chains.end(), is_whole);
}

void Cluster::CompareCopies() const {
  for (uint32_t shard = 0; shard < world_->shards; ++shard) {
    std::set<uint64_t> digests;
    for (const Copy& copy : world_->store.placement->chains[shard].members) {
      auto& server = static_cast<Server&>(*slots_[HostOf(copy.server)].process);
      digests.insert(server.Digest(copy.lane, ShardId{shard}, Auditor::kDigestKey));
    }
    if (digests.size() != 1 || digests.contains(0))
      throw Violation(Symptom::kCopiesDiffer, fmt::format("the copies of shard {} differ", shard));
  }
}

void Cluster::Note(const char* what, std::optional<Host> host) {
  ++(*tally_)[what];
  if (trace_)
    fmt::print("{:>5}  {}{}\n", world_->now, what, host ? fmt::format(" (host {})", *host) : "");
}

void Cluster::PrintPlacement() const {
  std::string text;
  for (const Chain& chain : world_->store.placement->chains) {
    text += fmt::format("  {}:", Number(chain.epoch));
    for (const Copy& copy : chain.members) text += fmt::format(" {}", Number(copy.server));
    if (chain.joiner) text += fmt::format(" +{}", Number(chain.joiner->server));
    if (chain.next_head) text += fmt::format(" ^{}", Number(*chain.next_head));
  }
  fmt::print("{:>5}{}\n", world_->now, text);
}

void Cluster::Later(Tick ticks, std::function<void()> action) {
  timers_.emplace(world_->now + ticks, std::move(action));
}

void Cluster::StepUntil(const std::function<bool()>& condition, const char* awaited) {
  for (const Tick deadline = world_->now + 100 * kLeaseTicks; !condition(); Step()) {
    if (world_->now > deadline)
      throw Violation(Symptom::kNoProgress, fmt::format("it waits for ever for {}", awaited));
  }
}

void Cluster::CheckLoss(const Placement& next) const {
  const Placement& current = *world_->store.placement;
  const std::optional<ShardId> lost = next.FirstLost();
  if (!lost || !world_->store.used || current.restoring()) return;
  for (const Copy& copy : current.chains[Number(*lost)].members) {
    if (IsAlive(copy.server))
      throw Violation(Symptom::kShardGivenUp, "a shard was given up while a copy was alive");
  }
  if (!world_->has_checkpoints) throw Excused();
}

bool Cluster::IsIdle() const {
  const auto is_idle = [this](Host host) {
    const auto& caller = static_cast<const Caller&>(*slots_[host].process);
    return caller.idle() && caller.generation() == world_->store.checkpoints.generation;
  };
  return world_->stored_queue.ended() && is_idle(kFirstClient) && is_idle(kFirstClient + 1);
}

void Cluster::Audit() {
  Auditor& auditor = auditor_.emplace(*world_, Incarnation{++lives_ * kStoreHost + kFirstClient});
  StepUntil([&] { return auditor.finished(); }, "the audit");
}

}  // namespace gradwell::sim
