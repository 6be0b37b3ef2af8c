#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "membership/roster.h"
#include "store/confirmed_commit.h"

namespace gradwell {

// What a process has learned of the store besides its keys.
struct StoreHistory {
  uint32_t restores = 0;                          // From a snapshot.
  std::optional<Clock::time_point> last_refusal;  // Of a write.
};

// Frees the seat, unless it has been claimed again since.
Transaction Vacate(const std::string& seat, Revision tenure);

// One process's lease, and the records that live by it: its entry among the members, and the seats
// that it holds. It renews the lease, and writes the records again under a new one when that was
// lost. It has no I/O or clock.
class LeaseKeeper {
 public:
  // An attempt to claim a seat.
  struct Bid {
    std::string seat;
    LeaseId lease;
    ConfirmedCommit commit;
  };

  // With no `ttl`, it takes the one in the cluster's settings.
  LeaseKeeper(Member self, std::optional<std::chrono::seconds> ttl, uint32_t restores)
      : self_(std::move(self)), chosen_ttl_(ttl), restores_(restores) {}

  // The request that is due, which stays the same until it has had its reply. There is none between
  // two renewals.
  std::optional<StoreRequest> Next(const Roster& roster, Clock::time_point now);
  void OnReply(const StoreReply& reply, const Roster& roster, const StoreHistory& history,
               Clock::time_point now);
  // The request has failed, so the renewal starts over at the next turn.
  void OnError(Clock::time_point now);
  Clock::time_point next_renewal() const { return next_renewal_; }

  // Nothing if the seat cannot be had now. A seat whose holder fell silent can be had only after a
  // whole lease of unbroken contact with the store. Otherwise an outage, which ends every lease,
  // would hand live processes' seats to whoever came back first. `nonce` tells this bid from any
  // other, if its answer is lost.
  std::optional<Bid> BidFor(const std::string& seat, const Seat& seen, uint64_t nonce,
                            const StoreHistory& history, Clock::time_point now) const;
  // Takes that of the bid's commit, and returns the tenure if it has won.
  std::optional<Revision> OnResult(const Bid& bid, const CommitResult& result);
  // Stops keeping the seat. Its owner then sends Vacate().
  void Forget(Revision tenure) { held_.erase(tenure); }
  // A bid or a Vacate() has an unknown outcome. Moving to a new lease leaves that behind.
  void NoteDoubt() { is_in_doubt_ = true; }

  const Member& self() const { return self_; }
  LeaseId lease() const { return lease_.id; }
  // Whether the store has answered lately.
  bool InContact(Clock::time_point now) const;
  // Whether it has for a whole lease, without a break, a restore or a refused write.
  bool IsSteady(const StoreHistory& history, Clock::time_point now) const;
  // A seat of this process is sure to be in the store until then, and the roster has shown it under
  // that lease, so it has also shown whatever was decided while an earlier lease was lost.
  Clock::time_point LeasedUntil(const Roster& roster) const;

 private:
  struct Held {
    std::string seat;
    LeaseId written_under;
  };

  // The steps of one renewal, in their order. Most have only the first.
  struct Idle {};
  struct Renewing {};
  struct Granting {
    std::chrono::seconds ttl;
  };
  struct Registering {
    std::chrono::seconds ttl;  // That was asked for.
    Lease granted;
  };
  struct Rewriting {
    Revision tenure;
    std::string seat;
  };
  struct RevokingOld {};

  void OnRenewal(bool is_alive, const Roster& roster, Clock::time_point now);
  void RewriteAfter(Revision tenure, const Roster& roster, Clock::time_point now);
  void Finish(Clock::time_point now);
  void Rest(Clock::time_point now);
  std::chrono::seconds WantedTtl(const Roster& roster) const;

  const Member self_;
  const std::optional<std::chrono::seconds> chosen_ttl_;
  std::variant<Idle, Renewing, Granting, Registering, Rewriting, RevokingOld> state_;
  Lease lease_;
  std::chrono::seconds asked_ttl_{};
  std::map<Revision, Held> held_;
  bool is_in_doubt_ = false;
  uint32_t restores_;  // Of the store, when the records were last written.

  // Of the renewal that is under way.
  Clock::time_point began_;
  LeaseId old_lease_{};
  uint32_t seen_restores_ = restores_;

  Clock::time_point next_renewal_;
  std::optional<Clock::time_point> last_contact_;
  Clock::time_point contact_since_;
  Clock::time_point leased_until_;
};

}  // namespace gradwell
