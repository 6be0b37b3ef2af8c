#include "agent/parting.h"

#include <set>

#include "agent/fleet.h"
#include "membership/checkpoint_request.h"
#include "records/keys.h"

namespace gradwell {
namespace {

constexpr Seconds kLongestWait{20};

// `own_jobs` collects those that have had a daemon on the agent.
bool IsNeeded(const FleetView& view, uint64_t agent, std::set<uint64_t>& own_jobs) {
  bool is_needed = false;
  for (const std::shared_ptr<const Job>& job : view.jobs()) {
    for (const Unit& unit : job->units) {
      if (!unit.is_daemon() || job->DutyOf(unit) != Unit::Duty::kRun) continue;
      if (unit.agent == agent) own_jobs.insert(job->run);
      is_needed |= unit.agent == agent ||
                   (unit.stage == Unit::Stage::kPlaced && own_jobs.contains(job->run));
    }
  }
  return is_needed;
}

void Save(const Job& job, const std::string& agents, const MembershipOptions& options) {
  if (job.is_over() || job.spec.checkpoint_dir.empty()) return;
  Waiter waiter(kLongestWait);
  const Membership membership(JobClusterAddress(agents, job.run), Member::Self(roles::kLauncher),
                              options, waiter);
  if (membership.roster()->used)
    Log(LogLevel::kInfo, "wrote {}", RequestCheckpoint(membership, waiter));
}

std::vector<std::string> SaveAll(const FleetView& view, const std::string& agents,
                                 const MembershipOptions& options) {
  std::vector<std::string> failures;
  for (const std::shared_ptr<const Job>& job : view.jobs()) {
    try {
      Save(*job, agents, options);
    } catch (const Error& error) {
      failures.push_back(fmt::format("job {} ({})", job->id, error.what()));
    }
  }
  return failures;
}

}  // namespace

std::vector<std::string> PartFromJobs(const std::string& cluster, const MembershipOptions& options,
                                      uint64_t agent, bool has_store) try {
  Waiter waiter(kLongestWait);
  Waiter briefly = waiter.Attempt(options.store_timeout);
  const ClusterStore store(cluster, ClusterStore::IfAbsent::kBeEmpty, options.store_timeout,
                           options.credentials, briefly);
  Mirror mirror(store.keys(), keys::kFleet);
  std::set<uint64_t> own_jobs;
  FleetView view;
  do {
    mirror.Update(waiter);
    view = FleetView::From(mirror, &view, options.credentials.token);
    if (has_store || view.agents.empty()) return SaveAll(view, cluster, options);
  } while (IsNeeded(view, agent, own_jobs));
  return {};
} catch (const Error& error) {
  Log(LogLevel::kWarning, "stopping before its jobs have moved: {}", error.what());
  return {};
}

}  // namespace gradwell
