#include "launch/local_cluster.h"

#include <algorithm>
#include <exception>

#include "base/environment.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/random.h"
#include "launch/dataset_progress.h"
#include "launch/local_programs.h"
#include "launch/local_servers.h"
#include "launch/tokens.h"
#include "membership/checkpoint_request.h"
#include "membership/cluster_address.h"
#include "membership/endpoint.h"
#include "membership/training_end.h"
#include "monitor/dashboard_link.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// The launcher must not stop attending to its children for long because the store is down.
constexpr Seconds kBriefly{0.5};
constexpr Seconds kDaemonGrace{3};
// For the next shard of the last checkpoint.
constexpr Seconds kCheckpointPatience{60};
// For the store, while a team stops after a signal.
constexpr Seconds kPartingPatience{30};

// Whether the placement still names a server that is gone, as it does while the store is full.
bool AwaitsFailover(const Roster& roster) {
  std::set<Incarnation> listed;
  for (const auto& [name, seat] : roster.seats) {
    if (seat.holder) listed.insert(seat.holder->incarnation);
  }
  for (const Chain& chain : roster.placement->chains) {
    for (const Copy& copy : chain.members) {
      if (!listed.contains(copy.server)) return true;
    }
  }
  return false;
}

// Launchers that are given one, as those of a job are, share their run.
std::string NameOfRun(const LocalClusterOptions& options) {
  if (std::string given = Variable(kRunVariable); !given.empty()) return given;
  return options.team ? options.team->id : fmt::format("{:016x}", UniqueNumber());
}

void Announce(const Member& master) {
  Log(LogLevel::kInfo, "the dashboard is at {}", DashboardLink(master, STDERR_FILENO));
}

}  // namespace

LocalCluster::LocalCluster(std::string executable, LocalClusterOptions options)
    : executable_(std::move(executable)), options_(std::move(options)), run_(NameOfRun(options_)) {
  if (options_.servers > 0 && !options_.team) options_.master.servers = options_.servers;
  options_.master.ToSettings();
  const Credentials credentials = SettleCredentials();
  if (options_.address.empty()) {
    options_.address =
        embedded_.emplace(options_.listen, MemoryStore(), credentials, options_.store_host)
            .address();
  }
  if (!FixedServersOf(address()).empty()) return;
  Waiter waiter(std::nullopt, supervise_);
  // An embedded store that does not come is a leader that has failed to start.
  const bool awaits_leader =
      options_.team && StoreAddress::Parse(address()).kind == StoreAddress::Kind::kEmbedded;
  Waiter joining(awaits_leader ? std::optional(kLongestJoin) : std::nullopt, supervise_);
  const bool is_guest = options_.masters == 0 && !options_.team;
  membership_.emplace(address(), Member::Self(is_guest ? roles::kGuest : roles::kLauncher),
                      MembershipOptions{options_.master.lease, options_.store_timeout, credentials},
                      joining);
  if (options_.team) team_.emplace(*membership_, *options_.team, waiter);
  if (options_.masters > 0) {
    if (!membership_->roster()->settings) options_.master.CheckCanStart();
    StartMasters();
  }
  for (uint32_t i = 0; i < options_.servers; ++i) {
    supervisor_.Start(ServerProgram(executable_, options_),
                      Restarter(roles::kServer, Restart::kAfterAnyFailure));
  }
  if (options_.masters > 0) AwaitDaemons();
  if (team_) {
    team_->is_leader() ? team_->Announce(Team::Stage::kReady, waiter)
                       : team_->AwaitLeader(Team::Stage::kReady, waiter);
  }
  for (const auto& [name, queue] : ReadQueues(membership_->store(), waiter)) {
    if (queue.ended()) ended_before_.emplace(queue.id, queue.revivals);
  }
}

Credentials LocalCluster::SettleCredentials() const {
  SettlePaths();
  SettleToken();
  Credentials given = Credentials::Inherited();
  if (options_.servers + options_.masters > 0) given.CheckCanServe();
  return given;
}

LocalCluster::~LocalCluster() {
  StopTrainers(options_.grace);
  try {
    StopAfterSignal();  // Which may have come while the run was failing.
  } catch (const std::exception& error) {
    Log(LogLevel::kError, "{}", error.what());
  }
  // With a store that outlives them, they give up their seats.
  if (!embedded_) supervisor_.Stop(Supervisor::Kind::kDaemons, kDaemonGrace);
}

void LocalCluster::Run(const std::function<void()>& work) {
  try {
    work();
  } catch (const Interrupted&) {
    StopTrainers(options_.grace);
    StopAfterSignal();
    throw;
  }
}

void LocalCluster::SaveAfterSignal(const std::function<void()>& save) {
  StopTrainers(options_.grace);
  StopAfterSignal(save);
}

void LocalCluster::StopAfterSignal(const std::function<void()>& save) {
  if (has_stopped_ || !TakeInterrupt()) return;
  has_stopped_ = true;
  std::exception_ptr failure;
  try {
    if (HasStateToCheckpoint()) {
      Log(LogLevel::kInfo, "taking a checkpoint; signal again to stop at once");
      TakeLastCheckpoint();
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  try {
    if (save) save();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  try {
    LetReplicasCatchUp();
    PartFromTeam(kPartingPatience);
  } catch (const std::exception& error) {
    Log(LogLevel::kWarning, "stopping without the other tasks: {}", error.what());
  }
  if (failure) std::rethrow_exception(failure);
}

void LocalCluster::TakeLastCheckpoint() try {
  // No trainer is left to do again what a rewind undoes.
  const Generation generation = membership().roster()->checkpoints.generation;
  const std::function<void()> check = [&] {
    Poll(Seconds(0));
    const std::shared_ptr<const Roster> roster = membership().roster();
    if (roster->IsRestoring() || roster->checkpoints.generation != generation)
      throw Error("a shard has been lost since the one before");
  };
  Waiter waiter(options_.last_checkpoint_timeout.value_or(kCheckpointPatience), check);
  const std::string path = RequestCheckpoint(membership(), waiter);
  if (membership().roster()->checkpoints.generation != generation) check();
  Log(LogLevel::kInfo, "wrote {}", path);
} catch (const Error& error) {
  Fail<Error>("stopping without a last checkpoint: {}", error.what());
}

void LocalCluster::CheckpointAtEnd() {
  if (HasStateToCheckpoint()) TakeLastCheckpoint();
}

bool LocalCluster::HasStateToCheckpoint() const {
  if (options_.masters == 0) return false;
  const std::shared_ptr<const Roster> roster = membership().roster();
  return roster->used && roster->settings && !roster->settings->checkpoints.directory.empty();
}

void LocalCluster::StartMasters() {
  for (uint32_t i = 0; i < options_.masters; ++i) {
    const Program program =
        MasterProgram(executable_, options_, membership().self(), /*is_first=*/i == 0);
    supervisor_.Start(program, Restarter(roles::kMaster, Restart::kAfterAnyFailure));
  }
}

void LocalCluster::AnnounceDashboard() {
  if (!membership_) return;
  owes_announcement_ = !options_.http || options_.masters == 0;
  if (owes_announcement_) return Poll(Seconds(0));
  // The master that was given --http may be standing by.
  for (Waiter waiter(std::nullopt, supervise_);;
       waiter.BackOff([] { return "the first master"; })) {
    for (const Entry& entry : membership_->store().List(keys::kMembers, waiter).entries) {
      const auto member = Decode<Member>(entry);
      if (member.role == roles::kMaster && member.host == membership().self().host &&
          std::ranges::count(PidsOf(roles::kMaster), member.pid) > 0 &&
          (options_.http->port == 0 ||
           member.http.ends_with(fmt::format(":{}", options_.http->port)))) {
        return Announce(member);
      }
    }
  }
}

void LocalCluster::WarnIfUnprotected() {
  if (!membership_) return Log(LogLevel::kWarning, "{}", kOneCopyWarning);
  owes_warning_ = !is_in_job();  // Which has been warned of at its submission.
  Poll(Seconds(0));
}

// A daemon that fails reaches its limit of restarts. This is for one that hangs, or whose task has
// not come.
void LocalCluster::CheckDaemonsHaveCome(const Roster& roster, Clock::time_point start) const {
  const Seconds lease(roster.settings.value_or(Settings()).lease_seconds);
  if (Since(start) < kLongestJoin + lease || !membership_->steady()) return;
  if (roster.master() && roster.settings &&
      roster.CountServers() >=
          std::min(roster.settings->servers, options_.master.ToSettings().servers))
    return;
  std::vector<std::string> problems = roster.Problems();
  if (roster.settings && !roster.master()) problems.emplace_back("no master is up");
  if (team_ && !team_->absence().empty()) problems.push_back(team_->absence());
  Fail<Error>("the cluster has not started after {:.0f} s: {}", Since(start).count(),
              ListSome(problems));
}

void LocalCluster::AwaitDaemons() {
  const std::shared_ptr<const Roster> first = membership_->roster();
  // Processes that were killed just now are listed until their leases end.
  const bool may_be_dead = first->used && options_.master.checkpoints.any();
  const Clock::time_point start = Clock::now();
  const auto is_ready = [&](const Roster& roster) {
    CheckDaemonsHaveCome(roster, start);
    if (!roster.settings || !roster.master()) return false;
    if (const std::string trouble = roster.RestoreError(); !trouble.empty())
      throw InvalidArgument(trouble);
    if (!roster.FinalLoss().empty()) {
      Fail<DataLoss>(
          "{} was used before, and the servers that held its state are gone (use a new name)",
          address());
    }
    if (may_be_dead &&
        (roster.IsDown() || Since(start) < Seconds(roster.settings->lease_seconds + 1)))
      return false;
    return (!team_ && options_.servers < roster.settings->servers) || roster.Problems().empty();
  };
  Waiter waiter(std::nullopt, supervise_);
  const std::shared_ptr<const Roster> ready = membership_->Await(is_ready, waiter, [this] {
    return "the master and the servers to be ready: " + ListSome(membership_->roster()->Problems());
  });
  const CheckpointRecord& checkpoints = ready->checkpoints;
  if (checkpoints.generation != first->checkpoints.generation && !checkpoints.origin.empty()) {
    Log(LogLevel::kInfo, "resuming from {}", checkpoints.origin);
  }
  const uint32_t desired = ready->settings.value().servers;
  if (options_.servers > 0) others_servers_ = desired - std::min(desired, options_.servers);
}

// A server that is handing its shards over does not count, so that another can take them.
void LocalCluster::MatchDesiredServers(const Roster& roster) {
  const uint32_t desired = roster.settings.value().servers;
  const size_t wanted = desired - std::min(desired, others_servers_.value());
  std::vector<pid_t> own = supervisor_.PidsOf(roles::kServer);
  std::erase_if(own, [&](pid_t pid) { return retiring_.contains(pid); });
  std::set<pid_t> seated;
  size_t leaving = 0;
  for (const auto& [name, seat] : roster.seats) {
    const std::optional<Member>& member = seat.holder;
    if (!member || member->host != membership_->self().host ||
        std::count(own.begin(), own.end(), member->pid) == 0)
      continue;
    seated.insert(member->pid);
    leaving += name == keys::LeavingSeat(member->id) ? 1 : 0;
  }
  if (own.size() - leaving < wanted) {
    return supervisor_.StartSoon(ServerProgram(executable_, options_),
                                 Restarter(roles::kServer, Restart::kAfterAnyFailure));
  }
  if (own.size() - leaving == wanted || !roster.Problems().empty()) return;
  for (const pid_t pid : own) {
    if (pid == 0 || seated.contains(pid)) continue;
    retiring_.insert(pid);
    kill(pid, SIGINT);
    return;
  }
}

void LocalCluster::StartTrainers(const Program& program, uint32_t count, Restart restart,
                                 TrainerPlaces places) {
  for (uint32_t i = places.first; i < places.first + count; ++i) {
    supervisor_.Start(TrainerProgram(program, address(), run_, i, count, places),
                      Restarter(roles::kTrainer, restart));
  }
}

void LocalCluster::StopTrainers(Seconds grace) {
  supervisor_.Stop(Supervisor::Kind::kOthers, grace);
}

Supervisor::OnExit LocalCluster::Restarter(const char* role, Restart restart) {
  return [this, restart, role = std::string_view(role),
          policy = RestartPolicy(max_restarts(), options_.longest_restart_delay)](
             const Exit& exit) mutable {
    return DelayOfRestart(exit, role == roles::kTrainer, restart, policy);
  };
}

std::optional<Seconds> LocalCluster::DelayOfRestart(const Exit& exit, bool is_trainer,
                                                    Restart restart, RestartPolicy& policy) {
  Forget(exit);
  if (is_trainer && exit.ok()) return std::nullopt;
  if (retiring_.erase(exit.pid) != 0) return std::nullopt;
  if (is_trainer && membership_) {
    if (const std::string loss = membership_->roster()->FinalLoss(); !loss.empty())
      throw DataLoss(loss);
  }
  const std::vector<DatasetStatus> datasets = PeekAtQueues();
  // It has only reported what Finish() will.
  if (is_trainer && HaveEndedInFailure(datasets)) return std::nullopt;
  if (restart == Restart::kOnlyIfKilled && exit.signal == 0) {
    if (exit.code == kBadInput) Fail("{} stopped at bad input", exit.name);
    throw Error(exit.Describe());
  }
  const bool is_false_start = is_trainer && !options_.max_restarts && !exit.had_started &&
                              exit.signal == 0 && exit.code < kSignalBase;
  const bool is_at_limit = !policy.OnFailure(exit.uptime, CountDone(datasets), is_false_start);
  const std::string excuse = is_at_limit ? WhyToKeepTrying(exit, is_trainer) : "";
  if (policy.cannot_start() && excuse.empty()) {
    Fail<Error>("{}, for the second time before its first batch (--max-restarts allows more){}",
                exit.Describe(), DescribeFailures(datasets));
  }
  if (is_at_limit && excuse.empty()) {
    Fail<Error>("{}, and has reached --max-restarts {}{}", exit.Describe(), max_restarts(),
                DescribeFailures(datasets));
  }
  Log(LogLevel::kWarning, "{}; starting it again in {:g} s{}", exit.Describe(),
      policy.delay().count(), is_at_limit ? ", in spite of --max-restarts, since " + excuse : "");
  return policy.delay();
}

std::string LocalCluster::WhyToKeepTrying(const Exit& exit, bool is_trainer) const {
  // Only these take servers with them when they end.
  if (!membership_ || (options_.servers == 0 && !team_ && !is_in_job())) return {};
  const std::shared_ptr<const Roster> roster = membership_->roster();
  // Just after an outage, a server that is not listed may be about to register again.
  if (!AnyServerHoldsShards(*roster, exit.launch) && (!roster->placement || membership_->steady()))
    return {};
  if (!is_trainer) return "other servers hold the model";
  if (std::string outage = membership_->WhyNotInContact(); !outage.empty()) return outage;
  if (!roster->master()) return "it cannot train while there is no master";
  return AwaitsFailover(*roster) ? "it cannot train until a lost server has been replaced" : "";
}

void LocalCluster::Forget(const Exit& exit) const {
  if (!membership_) return;
  try {
    Waiter waiter(kBriefly);
    ForgetLaunch(membership_->store(), exit.launch, waiter);
  } catch (const Error& error) {
    Log(LogLevel::kDebug, "the lease of {} is left to run out: {}", exit.name, error.what());
  }
}

void LocalCluster::Poll(Seconds longest) {
  supervisor_.Poll(longest);
  if (!membership_) return;
  if (team_) team_->Check();
  const std::shared_ptr<const Roster> roster = membership_->roster();
  if (roster->master() && std::exchange(owes_announcement_, false)) Announce(*roster->master());
  if (!roster->settings) return;
  if (std::exchange(owes_warning_, false) && roster->settings->copies() == 1 &&
      roster->settings->checkpoints.directory.empty())
    Log(LogLevel::kWarning, "{}", kOneCopyWarning);
  if (!others_servers_) return;
  if (const std::string loss = roster->FinalLoss(); !loss.empty()) throw DataLoss(loss);
  MatchDesiredServers(*roster);
}

std::vector<DatasetStatus> LocalCluster::OwnQueues(Waiter& waiter) const {
  if (!membership_) return {};
  std::vector<DatasetStatus> datasets = ReadDatasets(membership_->store(), waiter);
  std::erase_if(datasets, [this](const DatasetStatus& each) {
    const bool is_an_earlier_runs =
        ended_before_.contains({each.queue.id, each.queue.revivals}) &&
        std::ranges::count(each.queue.Missing(), RunNamed(run_), &QueueRecord::GivenUp::run) == 0;
    return is_an_earlier_runs || (!options_.dataset.empty() && each.name != options_.dataset);
  });
  return datasets;
}

std::vector<DatasetStatus> LocalCluster::PeekAtQueues() const {
  try {
    Waiter waiter(kBriefly);
    return OwnQueues(waiter);
  } catch (const Error& error) {
    Log(LogLevel::kDebug, "cannot read the datasets' progress: {}", error.what());
    return {};
  }
}

void LocalCluster::PollWhileTraining(Seconds longest) {
  if (membership_ && has_trainers()) {
    const std::shared_ptr<const Roster> roster = membership_->roster();
    // An outage of the store is waited out.
    const bool may_wait = roster->settings && !roster->settings->checkpoints.directory.empty() &&
                          membership_->steady();
    dataset_end_deadline_.Check(may_wait ? PeekAtQueues() : std::vector<DatasetStatus>(),
                                roster->checkpoints);
  }
  for (const Clock::time_point start = Clock::now(); has_trainers() && Since(start) < longest;)
    Poll(longest);
}

void LocalCluster::AwaitTrainers() {
  do {
    while (has_trainers() && !HaveEndedInFailure(PeekAtQueues())) PollWhileTraining(Seconds(2));
    PollWhileTraining(options_.master.queue.task_timeout);
  } while (has_trainers() && !HaveEndedInFailure(PeekAtQueues()));
  StopTrainers();
}

void LocalCluster::Finish(const std::function<void()>& on_success) {
  Waiter waiter(std::nullopt, supervise_);
  if (team_ && team_->is_leader()) team_->AwaitOthers(Team::Stage::kFinished, waiter);
  const std::vector<DatasetStatus> datasets = OwnQueues(waiter);
  const std::string failures = DescribeFailures(datasets);
  if (failures.empty()) WarnOfUnfinished(datasets);
  if (failures.empty() && membership_) NoteRunFinished(*membership_, run_, waiter);
  if (failures.empty() && on_success) on_success();
  if (is_in_job()) NoteEndOfTraining(membership(), waiter);
  AwaitGuests();
  LetReplicasCatchUp();
  PartFromTeam(std::nullopt);
  if (!failures.empty()) throw Error(failures.substr(1));
}

// The leader's master ends first, so that it does not take the servers' going for a loss.
void LocalCluster::PartFromTeam(std::optional<Seconds> timeout) {
  if (!team_) return;
  Waiter waiter(timeout, supervise_);
  if (team_->is_leader()) {
    others_servers_.reset();
    supervisor_.Stop(Supervisor::Kind::kDaemons, Seconds(0));
    team_->Announce(Team::Stage::kFinished, waiter);
    team_->AwaitOthers(Team::Stage::kGone, waiter);
  } else {
    team_->Announce(Team::Stage::kFinished, waiter);
    team_->AwaitLeader(Team::Stage::kFinished, waiter);
    supervisor_.Stop(Supervisor::Kind::kDaemons, Seconds(0));
  }
  team_.reset();
}

// Or they would go on serving the model without its last updates. One that is slow gets no longer.
void LocalCluster::LetReplicasCatchUp() {
  constexpr Seconds kSeveralPublications{1.5};
  if (options_.masters == 0) return;
  const auto is_replica = [](const Entry& entry) {
    return Decode<Member>(entry).role == roles::kReplica;
  };
  try {
    Waiter brief(kSeveralPublications);
    if (std::ranges::any_of(membership_->store().List(keys::kMembers, brief).entries, is_replica))
      Waiter(std::nullopt, supervise_).Silent().Pause(kSeveralPublications, {});
  } catch (const Error& error) {
    Log(LogLevel::kDebug, "not waiting for serving replicas: {}", error.what());
  }
}

void LocalCluster::AwaitGuests() {
  if (options_.masters == 0) return;
  Waiter waiter = Waiter(std::nullopt, supervise_).Outspoken();
  for (;;) {
    const std::vector<Entry> members = membership_->store().List(keys::kMembers, waiter).entries;
    const auto guest = std::find_if(members.begin(), members.end(), [](const Entry& entry) {
      return Decode<Member>(entry).role == roles::kGuest;
    });
    if (guest == members.end()) return;
    waiter.Pause(Seconds(0.2), [&] {
      return fmt::format("{}, which is using these servers, to finish",
                         Decode<Member>(*guest).Describe());
    });
  }
}

}  // namespace gradwell
