#pragma once

#include <optional>
#include <variant>

#include "master/placer.h"
#include "store/confirmed_commit.h"

namespace gradwell {

// Keeps the stored placement as the Placer wants it, for one tenure of a master. It has no I/O or
// clock.
class PlacementWriter {
 public:
  // Every write is conditional on the tenure's guard.
  PlacementWriter(Transaction::Guard tenure, const PlacerOptions& options)
      : tenure_(std::move(tenure)), placer_(options) {}

  // The request that is due, which stays the same until it has had its reply.
  std::optional<StoreRequest> request() const;
  void OnReply(const StoreReply& reply);
  // Forgets that request, and reads the placement again.
  void StartOver() { state_ = Reading(); }
  // While no request is due. The census must be from a roster of this tenure: an older one could
  // list a server that has since been taken out.
  void Decide(Census census, Clock::time_point now);

  // As last read or written.
  const Placement& placement() const { return placement_; }
  bool is_reading() const { return std::holds_alternative<Reading>(state_); }

 private:
  struct Reading {};
  struct Idle {};
  struct Writing {
    ConfirmedCommit commit;
    Placement next;
    Census census;
  };

  Transaction::Guard tenure_;
  Placer placer_;
  std::variant<Reading, Idle, Writing> state_;
  Placement placement_;
  Revision revision_{};
};

}  // namespace gradwell
