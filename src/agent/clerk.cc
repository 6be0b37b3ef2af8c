#include "agent/clerk.h"

namespace gradwell {
namespace {

constexpr Seconds kInterval{0.05};
constexpr Seconds kSweepInterval{2};

}  // namespace

Clerk::Clerk(const Fleet& fleet, const Home& home)
    : fleet_(&fleet), home_(&home), worker_([this](const StopSignal& stop) { Work(stop); }) {}

void Clerk::Report(Reports reports) {
  const std::lock_guard lock(mutex_);
  reports_ = std::move(reports);
}

void Clerk::Forget(const std::string& cluster, const std::string& launch) {
  const std::lock_guard lock(mutex_);
  exited_.emplace_back(cluster, launch);
}

void Clerk::Work(const StopSignal& stop) {
  for (Clock::time_point swept;;) {
    Waiter waiter = Waiter(std::nullopt, stop).Silent();
    try {
      ForgetLaunches(stop);
      const std::shared_ptr<const FleetView> view = fleet_->view().latest();
      for (const std::shared_ptr<const Job>& job : view->jobs())
        seen_.insert(home_->JobDirectory(job->run));
      UpdateJobs(*view, waiter);
      if (Since(swept) > kSweepInterval) {
        Sweep(*view);
        swept = Clock::now();
      }
      fleet_->view().WaitPast(*view, kInterval);
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "cannot update the jobs: {}", error.what());
      waiter.Pause(Seconds(1), {});
    }
    stop.ThrowIfRaised();
  }
}

void Clerk::ForgetLaunches(const StopSignal& stop) {
  std::unique_lock lock(mutex_);
  const auto exited = std::exchange(exited_, {});
  lock.unlock();
  const Membership& membership = fleet_->membership();
  try {
    for (const auto& [cluster, launch] : exited) {
      Waiter waiter = Waiter(kDefaultStoreTimeout, stop).Silent();
      std::optional<ClusterStore> other;
      if (cluster != membership.address()) {
        other.emplace(cluster, ClusterStore::IfAbsent::kBeEmpty, kDefaultStoreTimeout,
                      membership.credentials(), waiter);
      }
      ForgetLaunch(other ? other->keys() : membership.store(), launch, waiter);
    }
  } catch (const Timeout& error) {
    Log(LogLevel::kDebug, "leases are left to run out: {}", error.what());
  }
}

// A write that loses to another, or whose answer is lost, is worked out again from the next view.
void Clerk::UpdateJobs(const FleetView& view, Waiter& waiter) {
  std::unique_lock lock(mutex_);
  Reports reports = reports_;
  lock.unlock();
  const Membership& membership = fleet_->membership();
  const uint64_t self = membership.self().id;
  const bool schedules = !view.agents.empty() && view.agents.front().id == self;
  Scheduler scheduler(view.agents, membership.steady(), SecondsSince1970());
  for (const std::shared_ptr<const Job>& job : view.jobs()) scheduler.CountLoad(*job);
  for (const auto& [key, stored] : view.records) {
    if (!stored.job || stored.job->is_over()) continue;
    Job job = *stored.job;
    for (const auto& [unit, report] : reports[job.run]) ApplyReport(job, unit, self, report);
    if (schedules) scheduler.Advance(job);
    // A note that is not UTF-8 differs from what was stored of it, and so the texts decide.
    if (job != *stored.job && job.Encode() != stored.job->Encode())
      fleet_->Replace(job, stored.modified, waiter);
  }
}

void Clerk::Sweep(const FleetView& view) {
  std::set<std::string> wanted;
  for (const std::shared_ptr<const Job>& job : view.jobs())
    wanted.insert({home_->JobDirectory(job->run), home_->UploadPath(job->spec.upload)});
  home_->Sweep(wanted, seen_);
  std::erase_if(seen_, [&](const std::string& path) { return !wanted.contains(path); });
}

}  // namespace gradwell
