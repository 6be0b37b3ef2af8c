#include "agent/fleet.h"

#include <algorithm>

#include "base/fail.h"
#include "base/random.h"
#include "http/server.h"
#include "membership/signature.h"
#include "records/keys.h"

namespace gradwell {

using Outcome = CommitResult::Outcome;

FleetView FleetView::From(const Mirror& mirror, const FleetView* before, const Token& token) {
  FleetView view;
  for (const auto& [key, entry] : mirror.entries()) {
    const bool is_known = before != nullptr && before->records.contains(key) &&
                          before->records.at(key).modified == entry.modified;
    FleetView::Stored& stored = view.records[key] =
        is_known ? before->records.at(key) : FleetView::Stored{nullptr, entry.modified};
    try {
      if (key.starts_with(keys::kAgents)) {
        const auto agent = Decode<Member>(entry);
        if (!IsSignedBy(agent, token)) {
          Fail<Error>("the agent at {} has another token, so it shares no jobs with this one",
                      agent.http);
        }
        view.agents.push_back(agent);
      } else if (!is_known) {
        stored.job = std::make_shared<const Job>(Job::Decode(entry, token));
      }
    } catch (const Error& error) {
      if (!is_known) Log(LogLevel::kWarning, "{}", error.what());
    }
  }
  return view;
}

std::vector<std::shared_ptr<const Job>> FleetView::jobs() const {
  std::vector<std::shared_ptr<const Job>> usable;
  for (const auto& [key, stored] : records) {
    if (stored.job) usable.push_back(stored.job);
  }
  return usable;
}

Fleet::Fleet(const Membership& membership, Waiter& waiter)
    : membership_(&membership),
      view_(
          membership.store(), keys::kFleet,
          [this](const Mirror& mirror, const FleetView* before) {
            return FleetView::From(mirror, before, token());
          },
          waiter) {}

Entry Fleet::Require(const std::string& id, Waiter& waiter) const {
  CheckJobId(id);
  std::optional<Entry> entry = membership_->store().Get(keys::kJobs + id, waiter);
  if (!entry) throw HttpError(404, "there is no job " + Quoted(id));
  return std::move(*entry);
}

Job Fleet::Get(const std::string& id, Waiter& waiter) const {
  return Job::Decode(Require(id, waiter), token());
}

std::vector<Job> Fleet::List(Waiter& waiter) const {
  std::vector<Entry> entries = membership_->store().List(keys::kJobs, waiter).entries;
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.created < b.created; });
  std::vector<Job> jobs;
  for (const Entry& entry : entries) {
    try {
      jobs.push_back(Job::Decode(entry, token()));
    } catch (const Error& error) {
      Log(LogLevel::kDebug, "{}", error.what());
    }
  }
  return jobs;
}

bool Fleet::Submit(const std::string& id, const JobSpec& spec, Waiter& waiter) const {
  CheckJobId(id);
  Job job = {id, UniqueNumber(), spec};
  job.signature = job.SignatureBy(token());
  job.reason = "waiting to be placed";
  job.grace = spec.grace;
  job.submitted_at = SecondsSince1970();
  for (;; Replace(job, Revision::kNone, waiter)) {
    if (const std::optional<Entry> entry = membership_->store().Get(keys::kJobs + id, waiter)) {
      const Job stored = Job::Decode(*entry, token());
      if (stored.spec == spec) return stored.run == job.run;
      throw HttpError(409, fmt::format("another job has the id {} (delete it, or choose a new one)",
                                       Quoted(id)));
    }
    if (view_.latest()->jobs().size() >= kMaxJobs) {
      Fail<ResourceExhausted>("the cluster has {} jobs, which is the limit (delete some)",
                              kMaxJobs);
    }
  }
}

Job Fleet::Change(const std::string& id, const std::function<void(Job&)>& change,
                  Waiter& waiter) const {
  for (;;) {
    const Entry entry = Require(id, waiter);
    const Job before = Job::Decode(entry, token());
    Job job = before;
    change(job);
    if (job == before || Replace(job, entry.modified, waiter).outcome == Outcome::kApplied)
      return job;
  }
}

CommitResult Fleet::Replace(const Job& job, Revision seen, Waiter& waiter) const {
  const std::string key = keys::kJobs + job.id;
  return membership_->store().Commit({.guards = {{key, seen}}, .puts = {{key, job.Encode()}}},
                                     waiter);
}

// The record goes last, so that nothing is left that no job leads to.
void Fleet::Delete(const std::string& id, Waiter& waiter) const {
  const Entry entry = Require(id, waiter);
  std::optional<Job> job;
  try {
    job = Job::Decode(entry, token());
  } catch (const Error& error) {
    Log(LogLevel::kWarning, "deleting it all the same: {}", error.what());
  }
  if (job && !job->is_over()) {
    throw HttpError(409,
                    fmt::format("job {} is {} (stop it first)", Quoted(id), NameOf(job->state)));
  }
  if (job) {
    const std::unique_ptr<Store> cluster = ConnectToStore(
        StoreAddress::Parse(ClusterOf(job->run)), kDefaultStoreTimeout, membership_->credentials());
    CommitUntilAnswered(*cluster, {.deletes = {KeyRange::Under("")}}, waiter);
  }
  CommitUntilAnswered(
      membership_->store(),
      {.guards = {{entry.key, entry.modified}}, .deletes = {KeyRange::Only(entry.key)}}, waiter);
}

}  // namespace gradwell
