#include "simulator/simulation.h"

#include <algorithm>
#include <functional>

#include "base/fail.h"
#include "simulator/master.h"
#include "simulator/server.h"
#include "simulator/trainers.h"

namespace gradwell::sim {
namespace {

constexpr Tick kFaultyTicks = 7 * kLeaseTicks;
constexpr Tick kMostTicks = kFaultyTicks + 100 * kLeaseTicks;
constexpr int kRoundsInTick = 2;
constexpr Host kFirstTrainer = kFirstClient + 2;

class Simulation {
 public:
  Simulation(uint64_t seed, BrokenRule broken, MemoryPool& pool, bool trace, Tally& tally)
      : world_(seed, pool), trace_(trace), tally_(&tally) {
    Random& random = world_.random;
    world_.shards = 2 + random.Below(3);
    world_.replicas = std::array{1, 2, 2, 2, 3, 3}[random.Below(6)];
    world_.lanes = world_.Chance(4) ? 2 : 1;
    world_.frame_weight = world_.Chance(3) ? 1 : Exchange::kFrameWeight;
    world_.chain = {kLease, world_.Chance(4) ? 2 * kKiB : kMiB,
                    world_.Chance(2) ? size_t{64} : kKiB, world_.Chance(4) ? 1 : kMiB, broken};
    world_.has_checkpoints = world_.Chance(2) || broken >= BrokenRule::kTasksFirst;
    world_.store.desired_servers = 2 + random.Below(3);

    world_.stored_queue = QueueRecord::Unstarted(ChooseDataset(broken));
    ++tally[fmt::format("(runs under {})",
                        ConsistencyName(world_.stored_queue.pacing.consistency))];
    fault_rarity_ = 2 + random.Below(8);
    ledger_.AddDataset(world_.stored_queue.Dataset());
    for (Host host = 0; host < kStoreHost; ++host) StartProcess(host);
  }

  void Run() {
    while (world_.now < kFaultyTicks) {
      Step();
      if (world_.Chance(fault_rarity_)) InjectFault();
    }
    ledger_.closing = true;
    // The audit is repeated if the placement changes under it.
    for (std::optional<uint64_t> version; version != world_.store.placement_version;) {
      StepUntil([this] { return IsSettled(); });
      version = world_.store.placement_version;
      auditor_.emplace(world_, Incarnation{++lives_ * kStoreHost + kFirstClient});
      StepUntil([this] { return auditor_->finished(); });
    }
    if (world_.store.placement->generation != Generation{}) NoteRewoundPushers();
    auditor_->Check(ledger_);
    CompareCopies();
  }

 private:
  struct Slot {
    std::unique_ptr<Process> process;
    Tick paused_until = 0;
  };

  DatasetRecord ChooseDataset(BrokenRule broken) {
    Random& random = world_.random;
    // With checkpoints, long enough that most rewinds find tasks under way.
    DatasetRecord dataset = {.tasks = 4, .passes = world_.has_checkpoints ? 5U : 2U};
    const bool needs_sync = broken >= BrokenRule::kOneRound;
    if (!needs_sync && (broken != BrokenRule::kNone || world_.Chance(3))) return dataset;
    dataset.pacing =
        Pacing::Of(needs_sync || !world_.Chance(3) ? Consistency::kSync : Consistency::kSsp,
                   1 + random.Below(4), random.Below(3));
    dataset.batches = 4 + random.Below(5);
    dataset.tasks = dataset.grid().rounds_per_pass();
    return dataset;
  }

  void StartProcess(Host host) {
    const Incarnation self{++lives_ * kStoreHost + host};
    std::unique_ptr<Process>& process = slots_[host].process;
    if (host < kFirstMaster) {
      process = std::make_unique<Server>(world_, self);
    } else if (host < kFirstClient) {
      process = std::make_unique<Master>(world_, self);
    } else if (host < kFirstTrainer) {
      process = std::make_unique<Pusher>(world_, self, ledger_);
    } else if (world_.stored_queue.pacing.has_rounds()) {
      process = std::make_unique<RoundTrainer>(world_, self, ledger_);
    } else {
      process = std::make_unique<TaskTrainer>(world_, self, ledger_);
    }
  }

  bool IsAlive(Incarnation server) const {
    const std::unique_ptr<Process>& process = slots_[HostOf(server)].process;
    return process && process->self() == server;
  }

  void Step() {
    ++world_.now;
    for (; !timers_.empty() && timers_.begin()->first <= world_.now; timers_.erase(timers_.begin()))
      timers_.begin()->second();
    std::erase_if(world_.store.leases,
                  [this](const auto& lease) { return lease.second < world_.now; });
    for (int round = 0; round < kRoundsInTick; ++round) {
      const uint64_t first = world_.random.Below(kStoreHost);
      for (Host i = 0; i < kStoreHost; ++i) {
        Slot& slot = slots_[(first + i) % kStoreHost];
        if (slot.process && slot.paused_until <= world_.now) slot.process->Run();
      }
      if (auditor_) auditor_->Run();
    }
    if (world_.now < world_.store_down_until) return;
    std::erase_if(world_.writes, [this](const std::shared_ptr<Write>& write) {
      if (write->due <= world_.now) Commit(*write);
      return write->applied.has_value();
    });
  }

  void StepUntil(const std::function<bool()>& condition) {
    for (; !condition(); Step()) {
      if (world_.now <= kMostTicks) continue;
      Fail<Violation>("the faults have stopped, and {} not settled",
                      IsRepairing()                  ? "the placement has"
                      : !world_.stored_queue.ended() ? "the tasks have"
                                                     : "the pushes have");
    }
  }

  void Commit(Write& write) {
    View& store = world_.store;
    write.applied = write.tenure == store.tenure &&
                    write.placement_version == store.placement_version &&
                    !(write.unused && store.used);
    if (write.tenure != store.tenure) Note("write by a deposed master");
    if (!*write.applied) return;
    if (write.queue) world_.stored_queue = *write.queue;
    if (write.checkpoints) {
      if (write.checkpoints->prepared)
        Note(store.checkpoints.prepared ? "(checkpoints)" : "(rewinds)");
      store.checkpoints = *write.checkpoints;
    }
    if (!write.placement) return;
    if (const std::optional<ShardId> lost = write.placement->FirstLost(); lost && store.used) {
      for (const Copy& copy : store.placement->chains[Number(*lost)].members) {
        if (IsAlive(copy.server)) throw Violation("a shard was given up while a copy was alive");
      }
      if (!world_.has_checkpoints) throw Excused();
    }
    store.placement = std::make_shared<Placement>(Placement::Decode(write.placement->Encode()));
    ++store.placement_version;
    if (trace_) PrintPlacement();
  }

  bool IsRepairing() const {
    const size_t copies = std::min(world_.replicas, world_.store.desired_servers);
    const auto is_whole = [&](const Chain& chain) {
      return !chain.moving() && !chain.restoring && chain.members.size() >= copies &&
             std::all_of(chain.members.begin(), chain.members.end(), [&](const Copy& copy) {
               return IsAlive(copy.server) && HostOf(copy.server) < world_.store.desired_servers;
             });
    };
    const std::vector<Chain>& chains = world_.store.placement->chains;
    return !std::all_of(chains.begin(), chains.end(), is_whole);
  }

  bool IsSettled() const {
    const auto is_idle = [this](Host host) {
      const auto& caller = static_cast<const Caller&>(*slots_[host].process);
      return caller.idle() && caller.generation() == world_.store.checkpoints.generation;
    };
    return timers_.empty() && world_.stored_queue.ended() && is_idle(kFirstClient) &&
           is_idle(kFirstClient + 1) && !IsRepairing();
  }

  void NoteRewoundPushers() {
    for (const bool told : std::span(ledger_.told).subspan(1)) {
      Note(told ? "(pushers that were told of a loss)"
                : "(pushers that came through rewinds whole)");
    }
  }

  void CompareCopies() const {
    for (uint32_t shard = 0; shard < world_.shards; ++shard) {
      std::set<uint64_t> digests;
      for (const Copy& copy : world_.store.placement->chains[shard].members) {
        auto& server = static_cast<Server&>(*slots_[HostOf(copy.server)].process);
        digests.insert(server.Digest(copy.lane, ShardId{shard}, Auditor::kDigestKey));
      }
      if (digests.size() != 1 || digests.contains(0))
        Fail<Violation>("the copies of shard {} differ", shard);
    }
  }

  void Note(const char* what) {
    ++(*tally_)[what];
    if (trace_) fmt::print("{:>5}  {}\n", world_.now, what);
  }

  void PrintPlacement() const {
    std::string text;
    for (const Chain& chain : world_.store.placement->chains) {
      text += fmt::format("  {}:", Number(chain.epoch));
      for (const Copy& copy : chain.members) text += fmt::format(" {}", Number(copy.server));
      if (chain.joiner) text += fmt::format(" +{}", Number(chain.joiner->server));
      if (chain.next_head) text += fmt::format(" ^{}", Number(*chain.next_head));
    }
    fmt::print("{:>5}{}\n", world_.now, text);
  }

  void Later(Tick ticks, std::function<void()> action) {
    timers_.emplace(world_.now + ticks, std::move(action));
  }

  Host ChooseHost() {
    return world_.random.Below(world_.Chance(2) ? world_.store.desired_servers : kStoreHost);
  }
  Tick ChooseLength() {
    return 1 + world_.random.Below(world_.Chance(2) ? kLeaseTicks / 2 : 5 * kLeaseTicks / 2);
  }

  void Kill(Host host) {
    if (!slots_[host].process) return;
    slots_[host] = {};
    Later(ChooseLength(), [this, host] { StartProcess(host); });
  }

  // Each returns the kind of fault, or null if it was not possible.
  const char* Crash() {
    const Host host = ChooseHost();
    // The plain pushes of a dead client may or may not have been applied.
    if (!slots_[host].process || (host >= kFirstClient && host < kFirstTrainer)) return nullptr;
    const Incarnation victim = slots_[host].process->self();
    const auto survives = [&](const Chain& chain) {
      return std::any_of(chain.members.begin(), chain.members.end(), [&](const Copy& copy) {
        return copy.server != victim && IsAlive(copy.server);
      });
    };
    const std::vector<Chain>& chains = world_.store.placement->chains;
    const bool loses_shard = world_.store.used && host < kFirstMaster &&
                             !std::all_of(chains.begin(), chains.end(), survives);
    if (loses_shard && world_.store.checkpoints.latest.empty()) return nullptr;
    Kill(host);
    if (loses_shard) return "crash of a shard's last copy";
    return host < kFirstMaster   ? "crash of a server"
           : host < kFirstClient ? "crash of a master"
                                 : "crash of a trainer";
  }

  const char* CutPower() {
    if (world_.store.checkpoints.latest.empty()) return nullptr;
    for (Host host = 0; host < kFirstClient; ++host) Kill(host);
    world_.disk.Reboot(world_.random);
    return "power cut to every server, master and disk";
  }

  const char* Pause() {
    const Tick length = ChooseLength();
    slots_[ChooseHost()].paused_until = world_.now + length;
    Later(length, [] {});
    return length > kLeaseTicks ? "pause longer than the lease" : "short pause";
  }

  const char* Partition() {
    Host from = ChooseHost();
    Host to = world_.Chance(4) ? kStoreHost : ChooseHost();
    if (from == to) return nullptr;
    if (world_.Chance(2)) std::swap(from, to);
    world_.network.Block(from, to);
    Later(ChooseLength(), [=, this] { world_.network.Unblock(from, to); });
    return "one-way partition";
  }

  // Its clients can still reach it, so it goes on as a head after it has been replaced.
  const char* LoseLease() {
    const Host host = world_.Chance(4) ? HostOf(world_.store.master) : ChooseHost();
    if (!slots_[host].process || world_.store.leases.erase(slots_[host].process->self()) == 0)
      return nullptr;
    world_.network.Block(host, kStoreHost);
    Later(ChooseLength(), [=, this] { world_.network.Unblock(host, kStoreHost); });
    return host < kFirstMaster ? "false suspicion of a server" : "lost lease of a master";
  }

  const char* StopStore() {
    const Tick length = ChooseLength();
    world_.store_down_until = world_.now + length;
    Later(length, [] {});
    return "outage of the store";
  }

  const char* Resize() {
    const uint32_t count = 1 + world_.random.Below(kServerHosts);
    if (std::exchange(world_.store.desired_servers, count) == count) return nullptr;
    return IsRepairing() ? "resize that moves shards" : "resize";
  }

  const char* ChooseFault() {
    const uint64_t choice = world_.random.Below(33);
    if (choice < 7) return Crash();
    if (choice < 11) return Pause();
    if (choice < 15) return Partition();
    if (choice < 20) return LoseLease();
    if (choice < 26) return world_.network.CutOne() ? "send broken halfway" : nullptr;
    if (choice < 29) return world_.network.DelayOne(ChooseLength()) ? "delay" : nullptr;
    if (choice == 32) return CutPower();
    return choice < 30 ? StopStore() : Resize();
  }

  void InjectFault() {
    const bool repairing = IsRepairing();
    const char* kind = ChooseFault();
    if (kind == nullptr) return;
    Note(kind);
    if (repairing) ++(*tally_)["(of those, during a repair or a move)"];
  }

  World world_;
  Ledger ledger_;
  const bool trace_;
  Tally* tally_;
  uint64_t fault_rarity_;
  uint64_t lives_ = 0;
  std::array<Slot, kStoreHost> slots_;
  std::optional<Auditor> auditor_;
  std::multimap<Tick, std::function<void()>> timers_;
};

}  // namespace

void Simulate(uint64_t seed, BrokenRule broken, MemoryPool& pool, bool trace, Tally& tally) {
  try {
    Simulation(seed, broken, pool, trace, tally).Run();
  } catch (const Excused&) {
    ++tally["(runs that lost a shard with no checkpoint, as was reported)"];
  }
}

}  // namespace gradwell::sim
