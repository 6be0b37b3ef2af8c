#include "agent/clerk.h"

#include "launch/restart_policy.h"
#include "records/keys.h"

namespace gradwell {
namespace {

constexpr Seconds kInterval{0.05};
constexpr Seconds kSweepInterval{2};
// After this it says that the store does not answer, and tries again.
constexpr Seconds kUpdateTimeout{30};

}  // namespace

Clerk::Clerk(const Fleet& fleet, const Home& home)
    : fleet_(&fleet),
      home_(&home),
      worker_([this](const StopSignal& stop) { Work(stop); }),
      sweeper_([this](const StopSignal& stop) { KeepSweeping(stop); }) {}

void Clerk::Report(Reports reports) {
  const std::lock_guard lock(mutex_);
  reports_ = std::move(reports);
}

void Clerk::Forget(const std::string& cluster, const std::string& launch) {
  const std::lock_guard lock(mutex_);
  exited_.emplace_back(cluster, launch);
  clusters_without_servers_.erase(cluster);
}

bool Clerk::HadNoServers(const std::string& cluster) {
  const std::lock_guard lock(mutex_);
  return clusters_without_servers_.contains(cluster);
}

void Clerk::Work(const StopSignal& stop) {
  for (;; stop.ThrowIfRaised()) {
    try {
      ForgetLaunches(stop);
      const std::shared_ptr<const FleetView> view = fleet_->view().latest();
      Waiter waiter = Waiter(kUpdateTimeout, stop).Silent();
      UpdateJobs(*view, waiter);
      fleet_->view().WaitPast(*view, kInterval);
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "cannot update the jobs: {}", error.what());
      Waiter(std::nullopt, stop).Silent().Pause(Seconds(1), {});
    }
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
      if (other) LookForServers(cluster, other->keys(), launch, waiter);
    }
  } catch (const Error& error) {
    Log(LogLevel::kDebug, "leases are left to run out: {}", error.what());
  }
}

void Clerk::LookForServers(const std::string& cluster, Store& store,
                           const std::string& ended_launch, Waiter& waiter) {
  Mirror mirror(store, keys::kRoster);
  mirror.Update(waiter);
  const Roster roster = Roster::From(mirror);
  // Just after an outage, a server that is not listed may be about to register again.
  const bool has_none = !AnyServerHoldsShards(roster, ended_launch) &&
                        (!roster.placement || fleet_->membership().steady());
  const std::lock_guard lock(mutex_);
  if (has_none) clusters_without_servers_.insert(cluster);
}

// A write that loses to another, or whose answer is lost, is worked out again from the next view.
void Clerk::UpdateJobs(const FleetView& view, Waiter& waiter) {
  std::unique_lock lock(mutex_);
  Reports reports = reports_;
  for (const std::shared_ptr<const Job>& job : view.jobs())
    seen_.insert(home_->JobDirectory(job->run));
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

void Clerk::KeepSweeping(const StopSignal& stop) {
  for (Waiter waiter = Waiter(std::nullopt, stop).Silent();; waiter.Pause(kSweepInterval, {})) {
    try {
      Sweep();
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "cannot remove old jobs' files: {}", error.what());
    }
  }
}

void Clerk::Sweep() {
  std::unique_lock lock(mutex_);
  // Taken under the lock, it has every job that has been seen and is not deleted.
  const std::shared_ptr<const FleetView> view = fleet_->view().latest();
  std::set<std::string> wanted;
  for (const std::shared_ptr<const Job>& job : view->jobs()) {
    wanted.insert({home_->JobDirectory(job->run), home_->UploadPath(job->spec.upload)});
    if (job->is_over()) clusters_without_servers_.erase(fleet_->ClusterOf(job->run));
  }
  const std::set<std::string> seen = seen_;
  std::erase_if(seen_, [&](const std::string& path) { return !wanted.contains(path); });
  lock.unlock();
  home_->Sweep(wanted, seen);
}

}  // namespace gradwell
