#include "chaos/chaos.h"

#include <algorithm>
#include <csignal>

#include "base/fail.h"
#include "base/random.h"
#include "base/temporary_directory.h"
#include "chaos/serving_replicas.h"
#include "checkpoint/choice.h"
#include "checkpoint/directory.h"
#include "client/core.h"
#include "client/verify.h"
#include "launch/local_cluster.h"
#include "launch/local_servers.h"

namespace gradwell {
namespace {

// Far longer than any recovery.
constexpr Seconds kPatience{120};

enum class Harm { kKill, kTerminate, kShortPause, kLongPause, kDropPackets };

std::string NameOf(const std::string& role, Harm harm) {
  constexpr std::array kNames = {"killed", "terminated", "paused briefly", "paused past its lease",
                                 "with a port that drops packets"};
  return role + " " + kNames.at(static_cast<size_t>(harm));
}

LocalClusterOptions ClusterOptions(const ChaosOptions& options, const std::string& directory) {
  if (!CheckpointsIn(FileSystem::Any(), directory).empty())
    Fail("{} holds checkpoints already", directory);
  return {.address = options.cluster,
          .servers = options.servers,
          .masters = 2,
          .master = {.replicas = options.replicas,
                     .lease = options.lease,
                     .checkpoints = {.directory = directory, .every = Seconds(0.5)}},
          .max_restarts = UINT32_MAX,
          .longest_restart_delay = Seconds(0.1),
          .memory_limit_bytes = options.memory_limit_bytes,
          .spill_directory = options.spill_directory};
}

class Chaos {
 public:
  explicit Chaos(const ChaosOptions& options)
      : options_(&options),
        firewall_(options.firewall),
        random_(options.seed),
        cluster_(options.executable, ClusterOptions(options, options.checkpoint_dir.empty()
                                                                 ? scratch_.path()
                                                                 : options.checkpoint_dir)) {}

  ChaosResult Run() {
    const Client client = Connect(cluster_.supervise());
    PrepareCounting(client, options_->pacing);
    TimedPusher pusher([this] { return Connect([this] { ThrowIfAbandoned(); }); },
                       TimedPusher::Rewinds::kExpected);
    cluster_.StartTrainers({.arguments = CommandLine(options_->executable, "counter")},
                           options_->trainers, LocalCluster::Restart::kOnlyIfKilled);
    try {
      client.Checkpoint();
      for (uint32_t number = 1; number <= options_->faults; ++number) {
        AwaitProgress(pusher);
        // Half of the faults come while the last may still be being repaired.
        if (random_.Below(2) == 0) AwaitHealth();
        options_->on_fault(number, InjectFault());
      }
      AwaitProgress(pusher);
      AwaitHealth();
    } catch (...) {
      abandoned_ = true;
      throw;
    }
    cluster_.StopTrainers();
    const Audit pushed = pusher.Finish();
    result_.losses_reported = pusher.losses();
    if (pusher.losses() > excusable_rewinds_)
      throw Error("the cluster lost a shard to faults that it should have survived");
    const Audit trained = FinishCounting(client);
    result_.checkpoints = CheckpointNumber(roster()->checkpoints.latest);
    result_.audit = {pushed.updates + trained.updates, pushed.lost + trained.lost,
                     pushed.doubled + trained.doubled, trained.out_of_step};
    result_.differing_shards = VerifyCopies(client).differing.size();
    result_.differing_served_models = replicas_.CountDiffering(client, cluster_.supervise());
    result_.push_times = pusher.times();
    cluster_.Finish();
    return result_;
  }

 private:
  Client Connect(const std::function<void()>& check) const {
    return ClientCore::Connect({.store = cluster_.address(), .role = roles::kLauncher},
                               {kPatience, true, check});
  }

  void ThrowIfAbandoned() const {
    if (abandoned_) throw Error("the run has ended");
  }

  std::shared_ptr<const Roster> roster() const { return cluster_.membership().roster(); }

  void Await(const std::function<bool()>& condition, const char* what) {
    for (Waiter waiter = Waiter(kPatience).Silent(); !condition(); cluster_.Poll(Seconds(0.002))) {
      waiter.CheckIn([&] { return what; });
      replicas_.Poll();
    }
  }

  void Pass(Seconds time) {
    const Clock::time_point start = Clock::now();
    Await([&] { return Since(start) > time; }, "time to pass");
  }

  void AwaitProgress(TimedPusher& pusher) {
    const uint64_t goal = pusher.pushes() + 3 + random_.Below(20);
    Await([&] { return pusher.pushes() >= goal; }, "pushes to go on");
  }

  void AwaitHealth() {
    Await([&] { return IsWhole(*roster()) && roster()->master(); }, "the cluster to repair itself");
  }

  // The roster may still list a process that was just killed.
  bool IsWhole(const Roster& roster) const {
    return roster.Problems().empty() &&
           std::all_of(
               roster.placement->nodes.begin(), roster.placement->nodes.end(),
               [&](const Node& node) { return PidOf(roster, node.incarnation).has_value(); });
  }

  std::optional<pid_t> PidOf(const Roster& roster, Incarnation server) const {
    const std::optional<uint32_t> index = roster.IndexOf(server);
    if (!index || ended_.contains(roster.server(*index)->launch)) return std::nullopt;
    return roster.server(*index)->pid;
  }

  // One whose every shard has a copy on another server that is well.
  std::optional<Member> ChooseServer(const Roster& roster) {
    const std::optional<Member>& victim =
        roster.server(static_cast<uint32_t>(random_.Below(options_->servers)));
    if (!victim || ended_.contains(victim->launch) || Clock::now() < calm_at_) return std::nullopt;
    const auto is_safe = [&](const Chain& chain) {
      const auto stays = [&](const Copy& copy) {
        return copy.server != victim->incarnation && copy.server != chain.leaver &&
               PidOf(roster, copy.server);
      };
      return !chain.Uses(victim->incarnation) ||
             std::any_of(chain.members.begin(), chain.members.end(), stays);
    };
    return std::all_of(roster.placement->chains.begin(), roster.placement->chains.end(), is_safe)
               ? victim
               : std::nullopt;
  }

  // A task that fails three times in one place is given up, so trainers must get on between faults.
  std::optional<Member> ChooseTrainer() {
    const std::vector<DatasetStatus> queues = cluster_.PeekAtQueues();
    const pid_t pid = cluster_.PidsOf(roles::kTrainer).at(random_.Below(options_->trainers));
    if (pid == 0 || queues.empty() || queues[0].queue.floor < next_trainer_fault_)
      return std::nullopt;
    next_trainer_fault_ = queues[0].queue.floor + 4 * options_->trainers;
    return Member{.role = roles::kTrainer, .pid = pid};
  }

  std::optional<Member> ChooseReplica() {
    const pid_t pid = replicas_.PidOf(random_.Below(ServingReplicas::kCount));
    if (pid == 0) return std::nullopt;
    return Member{.role = roles::kReplica, .pid = pid};
  }

  // Half of the time, the master or another server follows while the cluster rewinds.
  std::string LoseShard() {
    std::shared_ptr<const Roster> seen;
    Await([&] { return IsWhole(*(seen = roster())) && Clock::now() >= calm_at_; },
          "the cluster to settle");
    for (const Copy& copy :
         seen->placement->chains[random_.Below(seen->placement->chains.size())].members) {
      KillOwn(seen->server(seen->IndexOf(copy.server).value()));
    }
    ++excusable_rewinds_;
    if (random_.Below(2) == 0) {
      Await(
          [&] {
            return (seen = roster())->IsRestoring() || seen->checkpoints.generation != generation_;
          },
          "the rewind");
      Pass(Seconds(0.2 * random_.Unit()));
      seen = roster();
      KillOwn(random_.Below(2) == 0
                  ? seen->master()
                  : seen->server(static_cast<uint32_t>(random_.Below(options_->servers))));
      ++excusable_rewinds_;
      ++result_.faults_during_repair;
    }
    Await([&] { return IsWhole(*roster()) && roster()->placement->generation != generation_; },
          "the rewind to end");
    generation_ = roster()->placement->generation;
    return "every copy of a shard killed";
  }

  bool IsOwnAndAlive(const std::optional<Member>& member) const {
    if (!member || ended_.contains(member->launch)) return false;
    const std::vector<pid_t> own = cluster_.PidsOf(member->role.c_str());
    return std::count(own.begin(), own.end(), member->pid) == 1;
  }

  void KillOwn(const std::optional<Member>& member) {
    if (member && IsOwnAndAlive(member)) Inflict(Harm::kKill, *member);
  }

  std::string InjectFault() {
    const uint64_t role = random_.Below(13);
    std::string kind =
        role == 10 || (role < 6 && options_->replicas == 1) ? LoseShard() : HarmOne(role);
    ++result_.faults[kind];
    return kind;
  }

  std::string HarmOne(uint64_t role) {
    std::optional<Member> victim;
    std::shared_ptr<const Roster> seen;
    Await(
        [&] {
          seen = roster();
          if (role > 10) return (victim = ChooseReplica()).has_value();
          victim = role < 6 ? ChooseServer(*seen) : role < 8 ? seen->master() : ChooseTrainer();
          return IsOwnAndAlive(victim);
        },
        "a process that can be spared");
    constexpr std::array kHarms = {Harm::kKill,       Harm::kKill,       Harm::kKill,
                                   Harm::kKill,       Harm::kKill,       Harm::kTerminate,
                                   Harm::kShortPause, Harm::kShortPause, Harm::kShortPause,
                                   Harm::kLongPause};
    const bool may_drop = firewall_ && !victim->address.empty();
    const Harm harm = may_drop && random_.Below(8) == 0 ? Harm::kDropPackets
                                                        : kHarms.at(random_.Below(kHarms.size()));
    result_.faults_during_repair += IsWhole(*seen) ? 0 : 1;
    Inflict(harm, *victim);
    return NameOf(victim->role, harm);
  }

  // The port stays that way until the cluster has got on without its process.
  void DropPacketsTo(const Member& victim) {
    firewall_.value().DropPacketsTo(Address::Parse(victim.address).port);
    const auto is_replaced = [&] {
      const std::shared_ptr<const Roster> seen = roster();
      if (victim.role == roles::kMaster) return seen->master() && seen->master()->id != victim.id;
      return !seen->HasShards(victim.incarnation);
    };
    Await(is_replaced, "a process whose port drops packets to be replaced");
    firewall_.value().Clear();
    // The master has yet to hear from it again.
    calm_at_ = After(Clock::now(), options_->lease / 2.0);
  }

  void Inflict(Harm harm, const Member& victim) {
    if (harm == Harm::kDropPackets) return DropPacketsTo(victim);
    if (harm == Harm::kKill || harm == Harm::kTerminate) {
      if (!victim.launch.empty()) ended_.insert(victim.launch);
      replicas_.NoteEnding(victim.pid);
      kill(victim.pid, harm == Harm::kKill ? SIGKILL : SIGTERM);
      return;
    }
    kill(victim.pid, SIGSTOP);
    Pass(options_->lease *
         (harm == Harm::kLongPause ? 1.4 + random_.Unit() / 4 : random_.Unit() / 8));
    kill(victim.pid, SIGCONT);
    // The master may still be about to take it out of its chains.
    if (harm == Harm::kLongPause) calm_at_ = After(Clock::now(), options_->lease / 2.0);
  }

  const ChaosOptions* options_;
  std::optional<Firewall> firewall_;
  Random random_;
  TemporaryDirectory scratch_;
  LocalCluster cluster_;
  ServingReplicas replicas_{options_->executable, cluster_.address()};
  Generation generation_{};
  uint64_t excusable_rewinds_ = 0;
  ChaosResult result_;
  std::set<std::string> ended_;
  Clock::time_point calm_at_;
  uint64_t next_trainer_fault_ = 0;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace

ChaosResult RunChaos(const ChaosOptions& options) { return Chaos(options).Run(); }

}  // namespace gradwell
