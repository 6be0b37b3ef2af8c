#pragma once

#include <cstdint>

#include "base/clock.h"

namespace gradwell {

struct QueueOptions {
  // A trainer that says nothing of its task for this long is stuck.
  Seconds task_timeout{60};
  // No task is a straggler before this. An idle trainer may duplicate one that is.
  Seconds straggler_patience{2};
  // How far above the floor tasks are granted, which bounds the marks on the shards.
  uint64_t window = 4096;
  // A rewind could undo a dataset's end, unless that waits for a checkpoint to list it as finished.
  bool ends_with_checkpoint = false;
};

}  // namespace gradwell
