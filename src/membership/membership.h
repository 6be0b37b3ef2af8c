#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "membership/cluster_store.h"
#include "membership/lease_thread.h"
#include "membership/roster.h"

namespace gradwell {

struct MembershipOptions {
  // How long this process may be silent before it counts as gone. By default, the cluster's lease.
  std::optional<std::chrono::seconds> lease;
  // How long one of the store's members may take to answer before the next is tried.
  Seconds store_timeout = kDefaultStoreTimeout;
  Credentials credentials;
};

// The daemons that hold the cluster's seats have another token than this process.
class WrongToken : public PermissionDenied {
 public:
  using PermissionDenied::PermissionDenied;
};

class Membership;

// A seat, held until this is destroyed or another process claims it.
class Claim {
 public:
  Claim(Claim&& other) noexcept;
  Claim& operator=(Claim&&) = delete;
  ~Claim();

  // Greater than that of every earlier claim to any seat.
  Revision tenure() const { return tenure_; }
  // Makes a transaction fail once the seat has passed to another.
  Transaction::Guard guard() const;
  // Whether that is known to have happened.
  bool superseded() const;

 private:
  friend class Membership;
  Claim(Membership& membership, std::string seat, Revision tenure)
      : membership_(&membership), seat_(std::move(seat)), tenure_(tenure) {}

  Membership* membership_;
  std::string seat_;
  Revision tenure_;
};

// One process's part in a cluster that has a store. Thread-safe. Once the store is found to have
// been wiped, whatever looks at the roster throws StoreWiped.
class Membership {
 public:
  Membership(std::string_view address, Member self, const MembershipOptions& options,
             Waiter& waiter);
  ~Membership();

  Store& store() const { return store_.keys(); }
  const ClusterStore& cluster_store() const { return store_; }
  const std::string& address() const { return store_.address(); }
  const Member& self() const { return lease_.self(); }
  const Credentials& credentials() const { return credentials_; }
  // Empty if it is.
  std::string WhyNotInContact() const {
    return lease_.in_contact() ? "" : "the store does not answer";
  }
  // The store's reason, if it has just refused a write of this process. Otherwise empty.
  std::string WhyWritesFail() const;
  bool steady() const { return lease_.IsSteady(); }
  Clock::time_point leased_until() const { return lease_.leased_until(); }

  std::shared_ptr<const Roster> roster() const;
  // See Followed::Listen().
  std::shared_ptr<void> Listen(std::function<void(const Roster&)> listener) const {
    return roster_.Listen(std::move(listener));
  }
  // Returns once the roster is another, or else after a moment.
  void AwaitChange(const Roster& seen, Waiter& waiter, const Waiter::Subject& subject,
                   Seconds longest = Waiter::kCheckInterval) const;
  std::shared_ptr<const Roster> Await(const std::function<bool(const Roster&)>& condition,
                                      Waiter& waiter, const Waiter::Subject& subject) const;
  // Throws WrongToken. A client may have a token that nobody asks for, but daemons also call each
  // other.
  void CheckToken() const;
  // Checks the token too.
  Settings AwaitSettings(Waiter& waiter) const;

  // See LeaseThread::TryClaim().
  std::optional<Claim> TryClaim(const std::string& seat, const Roster& seen, Waiter& waiter);
  Claim AwaitClaim(const std::string& seat, Waiter& waiter, const Waiter::Subject& subject);
  // Elects one process to do a job, whose seat that is. Returns nothing once it is done. The
  // deadline does not run while a live process is at the job.
  std::optional<Claim> ClaimJob(const std::string& job, const std::function<bool()>& is_done,
                                Waiter& waiter, const Waiter::Subject& subject);

  // For a client that is closed: ends the lease and the threads. No other call may follow.
  void Leave();

  // A daemon's life: runs `step` again and again, and logs its errors, until the store is wiped,
  // the token is wrong, or `check_interrupt` throws.
  [[noreturn]] void KeepTrying(const std::function<void()>& check_interrupt,
                               const std::function<void()>& step) const;

 private:
  friend class Claim;

  const Credentials credentials_;
  ClusterStore store_;
  RosterWatch roster_;
  LeaseThread lease_;
  std::unique_ptr<KeyBackup> backup_;  // In a master or an agent.
};

}  // namespace gradwell
