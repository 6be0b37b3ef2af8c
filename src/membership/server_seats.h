#pragma once

#include <optional>
#include <string>
#include <variant>

#include "membership/roster.h"

namespace gradwell {

// Decides which seats a server claims and gives up. It has no I/O or clock.
//
// A server takes a free index, or waits for one as a spare. One that is to go frees its index at
// once, so that a spare can take that and then the shards. Meanwhile a seat of its own tells the
// master that it is alive.
class ServerSeats {
 public:
  // Until the roster changes, or for a moment.
  struct Wait {};
  struct Claim {
    std::string seat;
  };
  struct Release {
    std::string seat;
    Revision tenure;
  };
  using Action = std::variant<Wait, Claim, Release>;

  enum class Handover { kUnderWay, kDone, kNoServerLeft };

  explicit ServerSeats(const Member& self);

  // The roster must have settings. A claim that fails needs no answer.
  Action Next(const Roster& roster);
  // The last action has won its seat.
  void OnClaimed(Revision tenure);
  std::optional<uint32_t> index() const;

  // For a process that is to end. Returns false if it may do so at once.
  bool BeginHandover(const Roster& roster, Clock::time_point now);
  Handover CheckHandover(const Roster& roster, Clock::time_point now);

 private:
  struct Index {
    uint32_t number;
    Revision tenure;
  };

  Action ReleaseIndex();
  Action ClaimLeavingSeat();
  Action Rest();

  Incarnation incarnation_;
  std::string leaving_seat_;
  std::optional<Index> index_;
  std::optional<Revision> leaving_;
  // When a server was last seen that could take the shards. Only during a handover.
  std::optional<Clock::time_point> last_company_;

  // What it has tried since it last waited.
  uint32_t indexes_tried_ = 0;
  bool has_tried_leaving_ = false;
  std::optional<uint32_t> claimed_index_;  // By the last action.
};

}  // namespace gradwell
