#include "launch/restart_policy.h"

#include "membership/roster.h"

namespace gradwell {

bool AnyServerHoldsShards(const Roster& roster, const std::string& ended_launch) {
  for (const auto& [name, seat] : roster.seats) {
    if (seat.holder && seat.holder->launch != ended_launch &&
        roster.HasShards(seat.holder->incarnation))
      return true;
  }
  return false;
}

}  // namespace gradwell
