#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "membership/status.h"

namespace gradwell {

// A dataset ends only once a checkpoint has it, and the master tries for ever to take that one.
// This is how long a launcher bears with it.
class DatasetEndDeadline {
 public:
  // The model goes with the run, so this leaves a person the time to make room on a disk.
  static constexpr Seconds kDefaultTimeout{600};

  explicit DatasetEndDeadline(Seconds timeout) : timeout_(timeout) {}

  // Throws an Error once a dataset has waited for the timeout with no more shards written. It warns
  // at the first failure.
  void Check(const std::vector<DatasetStatus>& datasets, const CheckpointRecord& checkpoints);

 private:
  struct Wait {
    std::string latest_checkpoint;
    Clock::time_point last_progress = Clock::now();
    uint32_t most_shards_written = 0;
    bool has_warned = false;
  };

  Seconds timeout_;
  std::optional<Wait> wait_;
};

}  // namespace gradwell
