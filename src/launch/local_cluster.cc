#include "launch/local_cluster.h"

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "base/log.h"
#include "launch/local_servers.h"
#include "launch/restart_policy.h"
#include "membership/cluster_address.h"
#include "membership/keys.h"
#include "server/server.h"

namespace gradwell {
namespace {

// The launcher must not stop attending to its children for long because the store is down.
constexpr Seconds kBriefly{0.5};
constexpr Seconds kTrainerGrace{10};
constexpr Seconds kDaemonGrace{3};

uint64_t CountDone(const std::vector<DatasetStatus>& datasets) {
  uint64_t count = 0;
  for (const auto& [name, queue] : datasets)
    count += queue.DoneAmong(0, queue.tasks * queue.passes);
  return count;
}

// A line for each dataset that has given tasks up.
std::string DescribeFailures(const std::vector<DatasetStatus>& datasets) {
  std::string text;
  for (const auto& [name, queue] : datasets) {
    if (!queue.given_up.empty())
      text += fmt::format("\ndataset {}: {}", Quoted(name), queue.DescribeFailure());
  }
  return text;
}

bool HaveEndedInFailure(const std::vector<DatasetStatus>& datasets) {
  const auto has_ended = [](const DatasetStatus& dataset) { return dataset.queue.ended(); };
  return std::all_of(datasets.begin(), datasets.end(), has_ended) &&
         !DescribeFailures(datasets).empty();
}

}  // namespace

LocalCluster::LocalCluster(std::string executable, LocalClusterOptions options)
    : executable_(std::move(executable)), options_(std::move(options)) {
  if (options_.servers > 0) options_.master.servers = options_.servers;
  options_.master.ToSettings();
  if (options_.address.empty()) options_.address = embedded_.emplace(options_.listen).address();
  if (!FixedServersOf(address()).empty()) return;
  Waiter waiter(std::nullopt, supervise_);
  membership_.emplace(address(),
                      Member::Self(options_.masters > 0 ? roles::kLauncher : roles::kGuest),
                      MembershipOptions{options_.master.lease, options_.store_timeout}, waiter);
  for (const auto& [name, queue] : ReadQueues(membership_->store(), waiter)) {
    if (queue.ended()) ended_before_.insert(name);
  }
  if (options_.masters == 0) return;
  StartDaemons();
  AwaitDaemons();
}

LocalCluster::~LocalCluster() {
  StopTrainers();
  // With a store that outlives them, they give up their seats.
  if (!embedded_) supervisor_.Stop(Supervisor::Kind::kDaemons, kDaemonGrace);
}

void LocalCluster::StartDaemons() {
  const auto start = [&](const char* role, uint32_t count, const std::vector<std::string>& flags) {
    // Their routine news is the launcher's to tell.
    const LogLevel level = GetLogLevel() == LogLevel::kInfo ? LogLevel::kWarning : GetLogLevel();
    Program program = {.name = role,
                       .arguments = CommandLine(executable_, role, level),
                       .on_line = [](std::string_view /*its address*/) {},
                       .is_daemon = true};
    program.arguments.insert(program.arguments.end(), flags.begin(), flags.end());
    program.arguments.push_back("--cluster=" + address());
    program.arguments.push_back(fmt::format("--store-timeout={}", options_.store_timeout.count()));
    if (options_.master.lease)
      program.arguments.push_back(fmt::format("--lease={}", options_.master.lease->count()));
    for (uint32_t i = 0; i < count; ++i)
      supervisor_.Start(program, Restarter(role, Restart::kAfterAnyFailure));
  };
  const Settings settings = options_.master.ToSettings();
  start(roles::kMaster, options_.masters,
        {fmt::format("--servers={}", settings.servers), fmt::format("--shards={}", settings.shards),
         fmt::format("--task-timeout={}", options_.master.queue.task_timeout.count())});
  start(roles::kServer, options_.servers,
        {fmt::format("--threads={}", DefaultServerThreads(settings.servers))});
}

void LocalCluster::AwaitDaemons() {
  const auto is_ready = [&](const Roster& roster) {
    if (!roster.settings || !roster.master()) return false;
    for (uint32_t index = 0; index < std::min(options_.servers, roster.settings->servers);
         ++index) {
      if (roster.IsLost(index)) {
        Fail<DataLoss>(
            "{} was used before, and the servers that held its state are gone (use a new name)",
            address());
      }
      if (!roster.server(index)) return false;
    }
    return true;
  };
  Waiter waiter(std::nullopt, supervise_);
  membership_->Await(is_ready, waiter, [] { return "the master and the servers to register"; });
}

void LocalCluster::StartTrainers(const Program& program, uint32_t count, Restart restart) {
  for (uint32_t i = 0; i < count; ++i) {
    Program trainer = program;
    trainer.name = fmt::format("trainer {}", i);
    trainer.environment = {fmt::format("{}={}", kClusterVariable, address()),
                           fmt::format("GRADWELL_TRAINER_INDEX={}", i),
                           fmt::format("GRADWELL_TRAINER_COUNT={}", count)};
    // Python would hold its output back, since that goes to a pipe.
    if (secure_getenv("PYTHONUNBUFFERED") == nullptr)
      trainer.environment.emplace_back("PYTHONUNBUFFERED=1");
    supervisor_.Start(std::move(trainer), Restarter(roles::kTrainer, restart));
  }
}

void LocalCluster::StopTrainers() { supervisor_.Stop(Supervisor::Kind::kOthers, kTrainerGrace); }

Supervisor::OnExit LocalCluster::Restarter(const char* role, Restart restart) {
  return
      [this, restart, role = std::string_view(role), policy = RestartPolicy(options_.max_restarts)](
          const Exit& exit) mutable -> std::optional<Seconds> {
        constexpr int kBadInput = 2;
        Forget(exit);
        const bool is_trainer = role == roles::kTrainer;
        if (is_trainer && exit.ok()) return std::nullopt;
        if (role == roles::kServer && !membership_->roster()->holders.empty()) {
          Fail<DataLoss>("{}, and its shards had no other copy", exit.Describe());
        }
        const std::vector<DatasetStatus> datasets = PeekAtQueues();
        // It has only reported what Finish() will.
        if (is_trainer && HaveEndedInFailure(datasets)) return std::nullopt;
        if (restart == Restart::kOnlyIfKilled && exit.signal == 0) {
          if (exit.code == kBadInput) Fail("{} stopped at bad input", exit.name);
          throw Error(exit.Describe());
        }
        const std::optional<Seconds> delay = policy.OnFailure(exit.uptime, CountDone(datasets));
        if (!delay) {
          Fail<Error>("{}, and has reached --max-restarts {}{}", exit.Describe(),
                      options_.max_restarts, DescribeFailures(datasets));
        }
        Log(LogLevel::kWarning, "{}; starting it again in {:g} s", exit.Describe(), delay->count());
        return delay;
      };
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
  if (membership_) membership_->roster();  // Throws if the store was wiped.
}

std::vector<DatasetStatus> LocalCluster::OwnQueues(Waiter& waiter) const {
  if (!membership_) return {};
  std::vector<DatasetStatus> datasets = ReadQueues(membership_->store(), waiter);
  std::erase_if(datasets, [this](const DatasetStatus& each) {
    return options_.dataset.empty() ? ended_before_.contains(each.name)
                                    : each.name != options_.dataset;
  });
  return datasets;
}

std::vector<DatasetStatus> LocalCluster::PeekAtQueues() const {
  try {
    Waiter waiter(kBriefly);
    return OwnQueues(waiter);
  } catch (const Timeout&) {
    return {};
  }
}

void LocalCluster::PollWhileTraining(Seconds longest) {
  for (const Clock::time_point start = Clock::now(); has_trainers() && Since(start) < longest;)
    Poll(longest);
}

void LocalCluster::AwaitTrainers() {
  while (has_trainers() && !HaveEndedInFailure(PeekAtQueues())) PollWhileTraining(Seconds(2));
  PollWhileTraining(options_.master.queue.task_timeout);
  StopTrainers();
}

void LocalCluster::Finish(const std::function<void()>& on_success) {
  Waiter waiter(std::nullopt, supervise_);
  const std::string failures = DescribeFailures(OwnQueues(waiter));
  if (failures.empty() && on_success) on_success();
  AwaitGuests();
  if (!failures.empty()) throw Error(failures.substr(1));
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
