#include "membership/checked_store.h"

#include <algorithm>
#include <utility>

#include "records/keys.h"

namespace gradwell {
namespace {

// Ends as if its history were compacted when the keys move to another prefix.
class CheckedWatch : public Watch {
 public:
  CheckedWatch(Store& etcd, RestoreDetector& detector, const std::string& prefix, Revision first)
      : detector_(&detector), space_(detector.space()) {
    if (const std::optional<Revision> own = space_.ToEtcd(first))
      watch_ = etcd.WatchFrom(space_.prefix() + prefix, *own);
  }

  std::optional<std::vector<Event>> Next(Waiter& waiter) override {
    if (watch_ && !unconfirmed_) unconfirmed_ = Receive(waiter);
    if (!unconfirmed_ ||
        !detector_->Confirm(space_, space_.FromEtcd(unconfirmed_->back().entry.modified),
                            /*has_written=*/false, waiter))
      return std::nullopt;
    for (Event& event : *unconfirmed_) {
      event.entry = space_.FromEtcd(std::move(event.entry));
      if (!event.deleted) detector_->Note(event.entry);
    }
    return std::exchange(unconfirmed_, std::nullopt);
  }

 private:
  struct KeysMoved {};

  // A restored etcd says nothing to a watch from a revision that it has not reached.
  std::optional<std::vector<Event>> Receive(Waiter& waiter) {
    const std::function<void()> check = [this] {
      if (detector_->space() != space_) throw KeysMoved();
    };
    try {
      Waiter checking = waiter.Checking(check);
      return watch_->Next(checking);
    } catch (const KeysMoved&) {
      return std::nullopt;
    }
  }

  RestoreDetector* detector_;
  const KeySpace space_;
  std::unique_ptr<Watch> watch_;
  std::optional<std::vector<Event>> unconfirmed_;  // Kept through a Timeout.
};

class CheckedEtcd : public Store {
 public:
  CheckedEtcd(StoreClient& etcd, RestoreDetector& detector) : etcd_(&etcd), detector_(&detector) {}

  std::optional<Entry> Get(const std::string& key, Waiter& waiter) override {
    Listing listing = Read(waiter, [&](const KeySpace& space) {
      std::optional<Entry> entry = etcd_->Get(space.prefix() + key, waiter);
      return entry ? Listing{{*entry}, entry->modified} : Listing();
    });
    if (listing.entries.empty()) return std::nullopt;
    return std::move(listing.entries[0]);
  }

  Listing List(const std::string& prefix, Waiter& waiter) override {
    return ListNewer(prefix, Revision::kNone, waiter);
  }

  Listing ListNewer(const std::string& prefix, Revision since, Waiter& waiter) override {
    Listing listing = Read(waiter, [&](const KeySpace& space) {
      return etcd_->ListNewer(space.prefix() + prefix,
                              space.ToEtcd(since).value_or(Revision::kNone), waiter);
    });
    std::erase_if(listing.entries, [&](const Entry& entry) { return entry.modified <= since; });
    return listing;
  }

  CommitResult Commit(const Transaction& transaction, Waiter& waiter) override {
    const KeySpace space = detector_->AwaitSpace(waiter);
    Transaction own = InEtcd(transaction, space, waiter);
    const bool lasts = std::any_of(own.puts.begin(), own.puts.end(),
                                   [](const auto& put) { return put.lease == LeaseId::kNone; });
    if (lasts) {
      own.puts.push_back({space.prefix() + keys::kLastWrite, "true"});
      // In a restored store, this write would hide the loss of the last one.
      if (const auto guard = detector_->GuardIn(space)) own.guards.push_back(*guard);
    }
    CommitResult result = etcd_->Commit(own, waiter);
    if (result.outcome == CommitResult::Outcome::kUnknown) return result;
    result.revision = space.FromEtcd(result.revision);
    const bool has_written = lasts && result.outcome == CommitResult::Outcome::kApplied;
    return detector_->Confirm(space, result.revision, has_written, waiter) ? result
                                                                           : CommitResult();
  }

  std::unique_ptr<Watch> WatchFrom(const std::string& prefix, Revision first) override {
    return std::make_unique<CheckedWatch>(*etcd_, *detector_, prefix, first);
  }

  Lease GrantLease(std::chrono::seconds ttl, Waiter& waiter) override {
    return etcd_->GrantLease(ttl, waiter);
  }
  bool RenewLease(LeaseId lease, Waiter& waiter) override {
    return etcd_->RenewLease(lease, waiter);
  }
  void RevokeLease(LeaseId lease, Waiter& waiter) override { etcd_->RevokeLease(lease, waiter); }
  std::optional<DatabaseSize> Size(Waiter& waiter) override { return etcd_->Size(waiter); }

 private:
  Listing Read(Waiter& waiter, const std::function<Listing(const KeySpace&)>& read) {
    for (;;) {
      const KeySpace space = detector_->AwaitSpace(waiter);
      Listing listing = read(space);
      listing.revision = space.FromEtcd(listing.revision);
      if (!detector_->Confirm(space, listing.revision, /*has_written=*/false, waiter)) continue;
      for (Entry& entry : listing.entries) {
        entry = space.FromEtcd(std::move(entry));
        detector_->Note(entry);
      }
      return listing;
    }
  }

  Transaction InEtcd(Transaction transaction, const KeySpace& space, Waiter& waiter) {
    const std::string& prefix = space.prefix();
    for (Transaction::Put& put : transaction.puts) put.key.insert(0, prefix);
    for (KeyRange& range : transaction.deletes) range = {prefix + range.first, prefix + range.end};
    for (Transaction::Guard& guard : transaction.guards) {
      guard.key.insert(0, prefix);
      if (guard.modified == Revision::kNone) continue;
      const std::optional<Revision> own = space.ToEtcd(guard.modified);
      guard.modified = own ? *own : WrittenBackAt(guard, space, waiter);
    }
    return transaction;
  }

  // For a guard from before a restore: etcd's revision of the key if the guard holds, and otherwise
  // one that no key has.
  Revision WrittenBackAt(const Transaction::Guard& guard, const KeySpace& space, Waiter& waiter) {
    constexpr Revision kNever{INT64_MAX};
    const std::optional<Entry> entry = etcd_->Get(guard.key, waiter);
    if (!entry) return kNever;
    const Revision had = space.FromEtcd(*entry).modified;
    return had == guard.modified || (guard.or_later && had > guard.modified) ? entry->modified
                                                                             : kNever;
  }

  StoreClient* etcd_;
  RestoreDetector* detector_;
};

}  // namespace

std::unique_ptr<Store> CheckedStore(StoreClient& etcd, RestoreDetector& detector) {
  return std::make_unique<CheckedEtcd>(etcd, detector);
}

}  // namespace gradwell
