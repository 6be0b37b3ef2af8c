#pragma once

#include <string>

#include "membership/membership.h"

namespace gradwell {

// Another master has taken over. It is no Error, so that nothing tries again.
struct Deposed {};

// The store as the active master writes it: every write is conditional on its claim. Thread-safe.
class LeaderStore {
 public:
  // Both must outlive this.
  LeaderStore(const Membership& membership, const Claim& claim)
      : membership_(&membership), claim_(&claim) {}

  const Membership& membership() const { return *membership_; }
  Store& reads() const { return membership_->store(); }
  const Claim& claim() const { return *claim_; }
  Revision tenure() const { return claim_->tenure(); }

  // Both keep trying until it is written, or throw Deposed. Only the master may write the key of
  // the first put, whose revision keeps a write that was lost on its way from landing after a later
  // one.
  void Commit(Transaction transaction, Waiter& waiter) const;
  void Put(const std::string& key, const std::string& value, Waiter& waiter) const {
    Commit({.puts = {{key, value}}}, waiter);
  }
  // In order, and in as few transactions as they fit. It must do no harm to repeat any of them.
  void PutAll(std::vector<Transaction::Put> puts, Waiter& waiter) const;

  // As gradwell::ChangeSettings().
  Settings ChangeSettings(const std::function<void(Settings&)>& change, Waiter& waiter) const;

 private:
  const Membership* membership_;
  const Claim* claim_;
};

}  // namespace gradwell
