#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "membership/key_space.h"
#include "store/connect.h"

namespace gradwell {

// The store no longer holds the cluster that this process joined.
class StoreWiped : public DataLoss {
 public:
  using DataLoss::DataLoss;
};

// Finds out that a cluster's store was wiped, or restored from a snapshot, by looking in it for the
// latest write that this process has seen. It then marks the store as stale, and all processes wait
// until a KeyBackup has written the keys back. Whatever takes a waiter throws StoreWiped if that
// cannot be done. Thread-safe.
class RestoreDetector {
 public:
  // A store that is marked as stale.
  struct Mark {
    RestoreRecord record;
    std::vector<Transaction::Guard> guards;  // They hold until the record changes.
    Revision revision{};                     // As etcd counts.
  };

  // The store has the cluster's id at its root, and must outlive this. The id is empty if there is
  // no cluster.
  RestoreDetector(StoreClient& store, std::string address, std::string id, Waiter& waiter);

  const std::string& id() const { return id_; }
  KeySpace space() const { return state().space; }
  bool stale() const { return state().stale; }
  // Why this process cannot go on. Empty if it can.
  std::string failure() const { return state().failure; }

  // Asks the store, and waits for as long as it is stale.
  void Check(Waiter& waiter);
  // The same, but asks only if the store is known to be stale.
  KeySpace AwaitSpace(Waiter& waiter);
  // Whether an answer about this space, which has just come, may be used. It asks the store if that
  // might be another than at the last check, and after a lasting write.
  bool Confirm(const KeySpace& space, Revision answered_at, bool has_written, Waiter& waiter);
  // For each entry of an answer that was confirmed.
  void Note(const Entry& entry);
  // Fails in a store that lacks the latest write that this process has seen.
  std::optional<Transaction::Guard> GuardIn(const KeySpace& space) const;

  // Nothing unless it is time to write back this process's backup, which has all up to a revision.
  std::optional<Mark> WriteBackDue(Revision complete_to, Waiter& waiter);

 private:
  struct State {
    KeySpace space;
    // The latest write that this process has seen, and the latest revision.
    std::string needed_key;
    Revision needed{};
    Revision highest{};
    std::optional<Clock::time_point> written_at;
    // When the last check that passed began.
    Clock::time_point checked_at;
    uint64_t connections = 0;

    bool stale = false;
    bool went_back = false;    // This process has seen so for itself.
    bool writes_lost = false;  // Among them the one that it needs.
    // Since when the store has been marked and has answered, and when it last did.
    Clock::time_point marked_since;
    Clock::time_point marked_at;
    std::string failure;
  };

  State state() const;
  // Nothing if the cluster's id is gone.
  std::optional<Mark> ReadMark(Waiter& waiter) const;
  bool CheckOnce(Waiter& waiter);
  bool HasNeededWrite(const State& before, Waiter& waiter) const;
  void MarkStale(const Mark& mark, const State& found, Waiter& waiter);
  void Adopt(const RestoreRecord& record);

  StoreClient* store_;
  const std::string address_;
  const std::string id_;
  mutable std::mutex mutex_;
  State state_;
};

}  // namespace gradwell
