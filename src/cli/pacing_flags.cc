#include "cli/pacing_flags.h"

#include "base/fail.h"

namespace gradwell {

PacingFlags::PacingFlags(Flags& flags) {
  flags.Choice("--consistency", consistency_,
               {Consistency::kAsync, Consistency::kSsp, Consistency::kSync}, ConsistencyName,
               "sync gives the same result whatever fails (default: async)");
  flags.Count(
      "--round-size N", round_size_, 1, Pacing::kMaxRoundSize,
      fmt::format("Batches in a round of ssp or sync (default: {})", DatasetOptions().round_size));
  flags.Count(
      "--staleness N", staleness_, 0, Pacing::kMaxStaleness,
      fmt::format("Rounds that ssp may run ahead (default: {})", DatasetOptions().staleness));
}

Pacing PacingFlags::Resolve() const {
  if (round_size_ && consistency_ == Consistency::kAsync)
    Fail("--round-size needs --consistency ssp or sync");
  if (staleness_ && consistency_ != Consistency::kSsp) Fail("--staleness needs --consistency ssp");
  return Pacing::Of(consistency_, round_size_.value_or(DatasetOptions().round_size),
                    staleness_.value_or(DatasetOptions().staleness));
}

}  // namespace gradwell
