#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "store/store.h"

namespace gradwell {

// The embedded store's state, with etcd's semantics. It has no I/O, thread or clock: time passes
// only through AdvanceTo().
class MemoryStore {
 public:
  // It remembers at least the latest revision's events, and earlier ones up to this size.
  explicit MemoryStore(size_t history_bytes = 16 * kMiB) : history_limit_bytes_(history_bytes) {}

  // Ends the leases whose time is up.
  void AdvanceTo(Clock::time_point now);
  std::optional<Clock::time_point> next_expiry() const;

  Revision revision() const { return revision_; }
  // Leaves out entries that were last written before `first`.
  Listing List(const KeyRange& range, Revision first = Revision::kNone) const;

  CommitResult Commit(const Transaction& transaction);
  // Nothing if some of them are forgotten.
  std::optional<std::vector<Event>> EventsFrom(Revision first, const KeyRange& range) const;

  Lease Grant(std::chrono::seconds ttl);
  std::optional<Lease> Renew(LeaseId lease);
  // Returns false if the lease had already ended.
  bool Revoke(LeaseId lease);

 private:
  struct LiveLease {
    std::chrono::seconds ttl;
    Clock::time_point expiry;
    std::set<std::string> keys;
  };

  // These three make up the next revision, which is skipped if nothing changed.
  void Put(const Transaction::Put& put);
  void Delete(const KeyRange& range);
  void EndRevision();
  void Record(Event event);
  void Detach(const Entry& entry);

  size_t history_limit_bytes_;
  Clock::time_point now_;
  Revision revision_{1};
  std::map<std::string, Entry> entries_;
  std::map<LeaseId, LiveLease> leases_;
  std::set<std::pair<Clock::time_point, LeaseId>> expiries_;
  int64_t leases_granted_ = 0;
  std::deque<Event> history_;
  size_t history_bytes_ = 0;
  Revision forgotten_ = Revision::kNone;  // The latest revision that has left the history.
};

}  // namespace gradwell
