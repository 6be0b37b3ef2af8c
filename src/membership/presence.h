#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/worker.h"
#include "membership/cluster_store.h"
#include "membership/roster.h"

namespace gradwell {

// One process's lease, and the records that live by it: its entry among the members, and the seats
// that it holds. A thread renews the lease, and writes the records again under a new one when it
// was lost. Thread-safe.
class Presence {
 public:
  // With no `lease`, it takes the one in the cluster's settings.
  Presence(const ClusterStore& store, const RosterWatch& roster, Member self,
           std::optional<std::chrono::seconds> lease, Waiter& waiter);
  // Removes the records at once, if the store answers.
  ~Presence();

  const Member& self() const { return self_; }
  // Whether the store has answered lately.
  bool in_contact() const;
  // Whether it has for a whole lease, without a break, a restore or a refused write.
  bool IsSteady() const;
  // A seat of this process is sure to be in the store until then, and the roster has shown it under
  // that lease, so it has also shown whatever was decided while an earlier lease was lost.
  Clock::time_point leased_until() const;

  // Returns the tenure, or nothing if the seat cannot be had now or is no longer as it was `seen`.
  // A seat whose holder fell silent can be had only after a whole lease of unbroken contact with
  // the store. Otherwise an outage, which ends every lease, would hand live processes' seats to
  // whoever came back first.
  std::optional<Revision> TryClaim(const std::string& seat, const Seat& seen, Waiter& waiter);
  // If the store does not answer at once, the seat is freed when it does.
  void Release(const std::string& seat, Revision tenure) noexcept;

 private:
  struct Held {
    std::string seat;

    LeaseId written_under;
  };

  void Keep(const StopSignal& stop);
  void Refresh(Waiter& waiter);
  void TakeNewLease(Waiter& waiter);
  void RewriteSeats(Waiter& waiter);
  void NoteContact(Clock::time_point asked, uint32_t restores);
  std::chrono::seconds WantedTtl() const;
  Lease lease() const;

  const ClusterStore* store_;
  const RosterWatch* roster_;
  const Member self_;
  const std::optional<std::chrono::seconds> chosen_ttl_;
  std::chrono::seconds asked_ttl_{};

  mutable std::mutex mutex_;
  Lease lease_;
  Clock::time_point last_contact_;
  Clock::time_point contact_since_;
  Clock::time_point leased_until_;
  uint32_t restores_;  // Of the store, when the records were last written.
  std::map<Revision, Held> held_;

  // A claim or a release has an unknown outcome. Moving to a new lease leaves it behind.
  std::atomic<bool> lease_in_doubt_ = false;
  std::optional<Worker> worker_;
};

// Both free at once all that processes held, given proof that they have ended.
void ForgetMembers(Store& store, const std::function<bool(const Member&)>& has_ended,
                   Waiter& waiter);
void ForgetLaunch(Store& store, const std::string& launch, Waiter& waiter);

}  // namespace gradwell
