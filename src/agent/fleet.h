#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/job.h"
#include "membership/membership.h"
#include "store/followed.h"

namespace gradwell {

// A cluster's agents and jobs at one revision, less any that another token signed.
struct FleetView {
  struct Stored {
    std::shared_ptr<const Job> job;  // Null for one that cannot be used.
    Revision modified{};
  };

  std::vector<Member> agents;
  std::map<std::string, Stored> records;  // By key.

  // It warns of each record that is left out, unless that was in the view `before`.
  static FleetView From(const Mirror& mirror, const FleetView* before, const Token& token);

  std::vector<std::shared_ptr<const Job>> jobs() const;
};

// The agents' keys in the store. Thread-safe.
class Fleet {
 public:
  static constexpr size_t kMaxJobs = 1000;

  Fleet(const Membership& membership, Waiter& waiter);

  const Membership& membership() const { return *membership_; }
  const Followed<FleetView>& view() const { return view_; }

  // These read the store, and so see every earlier write. Those that name a job throw an HttpError
  // if there is none.
  Job Get(const std::string& id, Waiter& waiter) const;
  std::vector<Job> List(Waiter& waiter) const;
  // Returns false, and changes nothing, if the same job has that id already. Throws an HttpError if
  // another has.
  bool Submit(const std::string& id, const JobSpec& spec, Waiter& waiter) const;
  // `change` may run more than once.
  Job Change(const std::string& id, const std::function<void(Job&)>& change, Waiter& waiter) const;
  // Writes the job unless it has been written since `seen`.
  CommitResult Replace(const Job& job, Revision seen, Waiter& waiter) const;
  // With its cluster's keys. Throws an HttpError unless it is over.
  void Delete(const std::string& id, Waiter& waiter) const;

  std::string ClusterOf(uint64_t run) const {
    return JobClusterAddress(membership_->address(), run);
  }

 private:
  Entry Require(const std::string& id, Waiter& waiter) const;
  const Token& token() const { return membership_->credentials().token; }

  const Membership* membership_;
  Followed<FleetView> view_;
};

}  // namespace gradwell
