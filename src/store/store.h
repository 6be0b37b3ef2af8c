// The small, consistent key-value store in which a cluster keeps its membership and decisions.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "gradwell/error.h"
#include "net/waiter.h"
#include "records/entry.h"

namespace gradwell {

// The keys from `first` up to, but not including, `end`.
struct KeyRange {
  std::string first;
  std::string end;

  static KeyRange Only(const std::string& key) { return {key, key + '\0'}; }
  // Keys are text, so none holds the byte 0xff.
  static KeyRange Under(const std::string& prefix) { return {prefix, prefix + '\xff'}; }

  bool Contains(const std::string& key) const { return first <= key && key < end; }
};

// Entries in the order of their keys, all as they were at one revision.
struct Listing {
  std::vector<Entry> entries;
  Revision revision{};
  size_t key_count = 0;  // With those whose entries were not asked for.
};

// A deletion has only its key and `modified`.
struct Event {
  Entry entry;
  bool deleted = false;

  bool operator==(const Event&) const = default;
};

// Its writes happen together, and only if all of its guards hold.
struct Transaction {
  // etcd's defaults, with room for its own overhead.
  static constexpr size_t kMaxOperations = 128;
  static constexpr size_t kMaxBytes = kMiB;

  struct Guard {
    std::string key;
    Revision modified{};  // Revision::kNone requires the key to be absent.
    bool or_later = false;
  };
  struct Put {
    std::string key;
    std::string value;
    LeaseId lease{};
  };

  std::vector<Guard> guards;
  std::vector<Put> puts;
  std::vector<KeyRange> deletes;

  // Throws InvalidArgument if it is too large, or puts a key that it also puts or deletes.
  void Validate() const;
};

struct CommitResult {
  enum class Outcome {
    kApplied,
    kGuardFailed,
    kLeaseLost,  // A put names a lease that has ended. Nothing was written.
    kUnknown,    // No answer came. It may have been applied, and may yet be.
  };

  Outcome outcome = Outcome::kUnknown;
  Revision revision{};  // The store's, just after. Only for the first two outcomes.
};

struct Lease {
  LeaseId id{};
  std::chrono::seconds ttl{};  // May be longer than was asked for.
};

// etcd's database, which all clusters in it share.
struct DatabaseSize {
  uint64_t bytes = 0;
  uint64_t quota_bytes = 0;  // Zero if there is none, or etcd does not tell.
  bool is_full = false;      // It refuses writes until an operator has made room.
};

constexpr const char* kHowToMakeRoom =
    "run `etcdctl compact REVISION`, `etcdctl defrag --cluster` and `etcdctl alarm disarm`, and "
    "give etcd --auto-compaction-retention";

// Changes under a prefix, in order and with none left out. For one thread at a time.
class Watch {
 public:
  virtual ~Watch() = default;

  // Waits for the events of one or more whole revisions. Returns nothing if the store has forgotten
  // some that were due: list again, and start another watch. After a Timeout it can be called
  // again.
  virtual std::optional<std::vector<Event>> Next(Waiter& waiter) = 0;
};

// Thread-safe. Every call waits for a store that is down until the waiter's deadline, and then
// throws a Timeout that names it. Puts and new leases wait in the same way for one that is full.
// Reads see every write that was acknowledged before they began.
class Store {
 public:
  virtual ~Store() = default;

  virtual std::optional<Entry> Get(const std::string& key, Waiter& waiter) = 0;
  virtual Listing List(const std::string& prefix, Waiter& waiter) = 0;
  // Only the entries that were written after `since`.
  virtual Listing ListNewer(const std::string& prefix, Revision since, Waiter& waiter) = 0;
  // Sends the transaction at most once. See also CommitAndConfirm().
  virtual CommitResult Commit(const Transaction& transaction, Waiter& waiter) = 0;
  // Must not outlive the store.
  virtual std::unique_ptr<Watch> WatchFrom(const std::string& prefix, Revision first) = 0;

  virtual Lease GrantLease(std::chrono::seconds ttl, Waiter& waiter) = 0;
  // Returns false if the lease has ended. Otherwise it lasts for its TTL from when this was called,
  // not from when it returned.
  virtual bool RenewLease(LeaseId lease, Waiter& waiter) = 0;
  // Does nothing to a lease that has already ended.
  virtual void RevokeLease(LeaseId lease, Waiter& waiter) = 0;

  // Nothing for an embedded store, or if etcd does not let this user ask.
  virtual std::optional<DatabaseSize> Size(Waiter& waiter) = 0;
};

// Never returns kUnknown. It is for a transaction that does no harm if it is applied twice; any
// other needs CommitAndConfirm().
CommitResult CommitUntilAnswered(Store& store, const Transaction& transaction, Waiter& waiter);

}  // namespace gradwell
