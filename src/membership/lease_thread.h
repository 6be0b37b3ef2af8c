#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "base/worker.h"
#include "membership/cluster_store.h"
#include "membership/lease_keeper.h"

namespace gradwell {

// Runs a LeaseKeeper against the real store and clock. Renewals have a thread of their own, and
// claims use their caller's. Thread-safe.
class LeaseThread {
 public:
  // Returns once the process is registered.
  LeaseThread(const ClusterStore& store, const RosterWatch& roster, Member self,
              std::optional<std::chrono::seconds> lease, Waiter& waiter);
  ~LeaseThread() { End(); }
  // Removes the records at once, if the store answers. It is for one thread.
  void End();

  const Member& self() const { return keeper_.self(); }
  bool in_contact() const;
  bool IsSteady() const;
  Clock::time_point leased_until() const;

  // Returns the tenure, or nothing if the seat cannot be had now or is no longer as it was `seen`.
  std::optional<Revision> TryClaim(const std::string& seat, const Seat& seen, Waiter& waiter);
  // If the store does not answer at once, the seat is freed when it does.
  void Release(const std::string& seat, Revision tenure) noexcept;

 private:
  void Keep(const StopSignal& stop);
  // Carries out the requests that are due.
  void Renew(Waiter& waiter);
  StoreHistory history() const;

  const ClusterStore* store_;
  const RosterWatch* roster_;
  mutable std::mutex mutex_;
  LeaseKeeper keeper_;
  std::optional<Worker> worker_;
};

// Both free at once all that processes held, given proof that they have ended.
void ForgetMembers(Store& store, const std::function<bool(const Member&)>& has_ended,
                   Waiter& waiter);
void ForgetLaunch(Store& store, const std::string& launch, Waiter& waiter);

}  // namespace gradwell
