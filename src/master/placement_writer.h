#pragma once

#include <optional>

#include "master/placer.h"
#include "store/request.h"

namespace gradwell {

// Keeps the stored placement as the Placer wants it, for one tenure of a master. It has no I/O or
// clock.
//
// A decision must not land long after it was made: the server that it takes out may have come back,
// and be a shard's last copy by then. So a write goes only to a store that has just answered, and
// is never repeated. After an unknown outcome, the placement is read and decided again.
class PlacementWriter {
 public:
  // For how long a write may wait for the store before it counts as failed.
  static constexpr Seconds kLongestWrite{1};

  // Every write is conditional on the tenure's guard.
  PlacementWriter(Transaction::Guard tenure, const PlacerOptions& options)
      : tenure_(std::move(tenure)), placer_(options) {}

  // The request that is due, which stays the same until it has had its reply.
  std::optional<StoreRequest> request() const;
  void OnReply(const StoreReply& reply, Clock::time_point now);
  // That request has failed.
  void StartOver() { state_ = State::kReading; }

  // While no request is due. The census must be from a roster of this tenure: an older one could
  // list a server that has since been taken out. `placed_at` is that roster's.
  void Decide(Census census, Revision placed_at, Clock::time_point now);

  // As last read or written.
  const Placement& placement() const { return placement_; }

 private:
  enum class State { kReading, kIdle, kWriting };
  struct Change {
    Placement next;
    Census census;
  };

  Transaction::Guard tenure_;
  Placer placer_;
  State state_ = State::kReading;
  Placement placement_;
  Revision revision_{};
  Clock::time_point answered_at_;
  std::optional<Change> change_;  // The last that was sent, until it is seen in the store.
};

}  // namespace gradwell
