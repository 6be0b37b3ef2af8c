#include "simulator/cluster.h"

#include <fmt/format.h>

#include <algorithm>

#include "records/keys.h"
#include "simulator/master.h"
#include "simulator/server.h"
#include "simulator/trainers.h"

namespace gradwell::sim {
namespace {

constexpr int kRoundsInTick = 2;

}  // namespace

Cluster::Cluster(World& world, bool trace, Tally& tally)
    : world_(&world), trace_(trace), tally_(&tally) {
  ledger_.AddDataset(world.store.queue().Dataset());
  world.store.set_observer(std::bind_front(&Cluster::Observe, this));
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
  } else if (world_->store.queue().pacing.has_rounds()) {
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
  world_->store.AdvanceTo(world_->now, world_->Time(world_->now),
                          world_->now >= world_->store_down_until);
  for (int round = 0; round < kRoundsInTick; ++round) {
    const uint64_t first = world_->random.Below(kStoreHost);
    for (Host i = 0; i < kStoreHost; ++i) {
      Slot& slot = slots_[(first + i) % kStoreHost];
      if (slot.process && slot.paused_until <= world_->now) slot.process->Run();
    }
    if (auditor_) auditor_->Run();
  }
}

bool Cluster::Terminate(Host host) {
  auto* const server = static_cast<Server*>(slots_[host].process.get());
  if (server == nullptr || !server->Terminate()) return false;
  RestartAfterExit(server->self());
  return true;
}

// If it is killed first, whoever does that starts the next.
void Cluster::RestartAfterExit(Incarnation server) {
  if (!IsAlive(server)) return;
  const Host host = HostOf(server);
  if (!process(host)->has_exited()) return Later(1, [this, server] { RestartAfterExit(server); });
  Note(world_->store.roster()->HasShards(server) ? "(handovers that left shards behind)"
                                                 : "(handovers that were complete)");
  Kill(host);
  Later(1 + world_->random.Below(kLeaseTicks), [this, host] { Start(host); });
}

void Cluster::Observe(const Roster& before, const Roster& after) {
  if (after.went_back) throw Violation(Symptom::kLostUpdate, "the placement has gone back");
  if (after.checkpoints.prepared && !before.checkpoints.prepared) {
    Note("(rewinds)");
  } else if (after.checkpoints.latest != before.checkpoints.latest) {
    Note("(checkpoints)");
  }
  bool has_new_holder = false;
  for (const auto& [name, seat] : after.seats) {
    if (!seat.holder || seat.tenure == before.seat(name).tenure) continue;
    ++(*tally_)[name == keys::kMasterSeat ? "(elections of a master)" : "(seats that servers won)"];
    has_new_holder = true;
  }
  if (trace_ && (has_new_holder || after.CountServers() != before.CountServers())) PrintSeats();
  if (after.placed_at == before.placed_at) return;
  if (trace_) PrintPlacement();
  if (before.placement) CheckLoss(*before.placement, *after.placement);
}

bool Cluster::IsRepairing() const {
  const size_t copies = std::min(world_->replicas, world_->store.desired_servers());
  const auto is_whole = [&](const Chain& chain) {
    return !chain.moving() && !chain.restoring && chain.members.size() >= copies &&
           std::all_of(chain.members.begin(), chain.members.end(), [&](const Copy& copy) {
             return IsAlive(copy.server) && world_->store.roster()->IndexOf(copy.server);
           });
  };
  const std::vector<Chain>& chains = world_->store.placement().chains;
  return chains.empty() || !std::all_of(chains.begin(), chains.end(), is_whole);
}

void Cluster::CompareCopies() const {
  for (uint32_t shard = 0; shard < world_->shards; ++shard) {
    std::set<uint64_t> digests;
    for (const Copy& copy : world_->store.placement().chains[shard].members) {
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

void Cluster::PrintSeats() const {
  std::string text;
  for (const auto& [name, seat] : world_->store.roster()->seats) {
    if (seat.holder) text += fmt::format("  {}: {}", name, Number(seat.holder->incarnation));
  }
  fmt::print("{:>5}{}  ({} servers wanted)\n", world_->now, text, world_->store.desired_servers());
}

void Cluster::PrintPlacement() const {
  std::string text;
  for (const Chain& chain : world_->store.placement().chains) {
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

void Cluster::CheckLoss(const Placement& current, const Placement& next) const {
  const std::optional<ShardId> lost = next.FirstLost();
  if (!lost || !world_->store.roster()->used || current.restoring()) return;
  for (const Copy& copy : current.chains[Number(*lost)].members) {
    if (IsAlive(copy.server))
      throw Violation(Symptom::kShardGivenUp, "a shard was given up while a copy was alive");
  }
  if (!world_->has_checkpoints) throw Excused();
}

bool Cluster::IsIdle() const {
  const auto is_idle = [this](Host host) {
    const auto& caller = static_cast<const Caller&>(*slots_[host].process);
    return caller.idle() && caller.generation() == world_->store.roster()->checkpoints.generation;
  };
  return world_->store.queue().ended() && is_idle(kFirstClient) && is_idle(kFirstClient + 1);
}

void Cluster::Audit() {
  Auditor& auditor = auditor_.emplace(*world_, Incarnation{++lives_ * kStoreHost + kFirstClient});
  StepUntil([&] { return auditor.finished(); }, "the audit");
}

}  // namespace gradwell::sim
