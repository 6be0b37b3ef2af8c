#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/round_grid.h"
#include "data/task_plan.h"

namespace gradwell {

// Which of the tasks' batches each round is made of. Checkpoints rely on it, so it never changes.
//
// Lay a pass's tasks end to end. Without shuffling, each round takes the next batches. With it,
// that row is cut into one stripe for each slot, and each round takes the next batch of every
// stripe. A trainer that keeps to a slot then reads each task once, and nobody else needs that
// task.
class RoundPlan {
 public:
  struct Source {
    uint64_t task;    // Its ordinal.
    uint64_t number;  // In the task, from 1.
    uint32_t stripe;
  };

  // Both must outlive this, and the manifest must have rounds.
  RoundPlan(const Manifest& manifest, const TaskPlan& tasks);

  const RoundGrid& grid() const { return grid_; }
  uint32_t stripes() const { return is_shuffled_ ? grid_.size : 1; }

  Source SourceOf(uint64_t ordinal);

 private:
  // A task that may have any number of batches, and the usual ones up to the next such.
  struct Stretch {
    uint64_t first_batch;
    uint64_t place;
    uint64_t own_batches;
  };

  const std::vector<Stretch>& StretchesOf(uint32_t pass);

  const TaskPlan* tasks_;
  bool is_shuffled_;
  RoundGrid grid_;
  std::map<uint32_t, std::vector<Stretch>>
      stretches_;  // Of the last few passes that were asked for.
};

}  // namespace gradwell
