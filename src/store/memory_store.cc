#include "store/memory_store.h"

#include <algorithm>

namespace gradwell {
namespace {

size_t SizeOf(const Event& event) {
  return sizeof event + event.entry.key.size() + event.entry.value.size();
}

}  // namespace

void MemoryStore::AdvanceTo(Clock::time_point now) {
  now_ = now;
  while (!expiries_.empty() && expiries_.begin()->first <= now) Revoke(expiries_.begin()->second);
}

std::optional<Clock::time_point> MemoryStore::next_expiry() const {
  if (expiries_.empty()) return std::nullopt;
  return expiries_.begin()->first;
}

Listing MemoryStore::List(const KeyRange& range, Revision first) const {
  Listing listing = {.revision = revision_};
  for (auto at = entries_.lower_bound(range.first); at != entries_.end() && at->first < range.end;
       ++at) {
    ++listing.key_count;
    if (at->second.modified >= first) listing.entries.push_back(at->second);
  }
  return listing;
}

CommitResult MemoryStore::Commit(const Transaction& transaction) {
  for (const auto& [key, modified, or_later] : transaction.guards) {
    const auto found = entries_.find(key);
    const Revision stored = found == entries_.end() ? Revision::kNone : found->second.modified;
    if (or_later ? stored < modified : stored != modified) {
      return {CommitResult::Outcome::kGuardFailed, revision_};
    }
  }
  for (const Transaction::Put& put : transaction.puts) {
    if (put.lease != LeaseId::kNone && !leases_.contains(put.lease))
      return {CommitResult::Outcome::kLeaseLost};
  }
  for (const Transaction::Put& put : transaction.puts) Put(put);
  for (const KeyRange& range : transaction.deletes) Delete(range);
  EndRevision();
  return {CommitResult::Outcome::kApplied, revision_};
}

std::optional<std::vector<Event>> MemoryStore::EventsFrom(Revision first,
                                                          const KeyRange& range) const {
  if (first <= forgotten_) return std::nullopt;
  const auto start =
      std::partition_point(history_.begin(), history_.end(),
                           [&](const Event& event) { return event.entry.modified < first; });
  std::vector<Event> events;
  std::copy_if(start, history_.end(), std::back_inserter(events),
               [&](const Event& event) { return range.Contains(event.entry.key); });
  return events;
}

Lease MemoryStore::Grant(std::chrono::seconds ttl) {
  const Lease lease = {LeaseId{++leases_granted_}, std::max(ttl, std::chrono::seconds(1))};
  leases_[lease.id].ttl = lease.ttl;
  Renew(lease.id);
  return lease;
}

std::optional<Lease> MemoryStore::Renew(LeaseId lease) {
  const auto found = leases_.find(lease);
  if (found == leases_.end()) return std::nullopt;
  LiveLease& live = found->second;
  expiries_.erase({live.expiry, lease});
  live.expiry = now_ + live.ttl;
  expiries_.emplace(live.expiry, lease);
  return Lease{lease, live.ttl};
}

bool MemoryStore::Revoke(LeaseId lease) {
  const auto ended = leases_.extract(lease);
  if (ended.empty()) return false;
  expiries_.erase({ended.mapped().expiry, lease});
  for (const std::string& key : ended.mapped().keys) Delete(KeyRange::Only(key));
  EndRevision();
  return true;
}

void MemoryStore::Put(const Transaction::Put& put) {
  const Revision next = After(revision_);
  Entry& entry =
      entries_.try_emplace(put.key, Entry{.key = put.key, .created = next}).first->second;
  Detach(entry);
  entry = {put.key, put.value, entry.created, next, put.lease};
  if (put.lease != LeaseId::kNone) leases_.at(put.lease).keys.insert(put.key);
  Record({entry});
}

void MemoryStore::Delete(const KeyRange& range) {
  auto at = entries_.lower_bound(range.first);
  for (; at != entries_.end() && at->first < range.end; at = entries_.erase(at)) {
    Detach(at->second);
    Record({{.key = at->first, .modified = After(revision_)}, /*deleted=*/true});
  }
}

void MemoryStore::EndRevision() {
  if (history_.empty() || history_.back().entry.modified <= revision_) return;
  revision_ = After(revision_);
  while (history_bytes_ > history_limit_bytes_ && history_.front().entry.modified < revision_) {
    forgotten_ = history_.front().entry.modified;
    history_bytes_ -= SizeOf(history_.front());
    history_.pop_front();
  }
}

void MemoryStore::Record(Event event) {
  history_bytes_ += SizeOf(event);
  history_.push_back(std::move(event));
}

void MemoryStore::Detach(const Entry& entry) {
  if (const auto lease = leases_.find(entry.lease); lease != leases_.end())
    lease->second.keys.erase(entry.key);
}

}  // namespace gradwell
