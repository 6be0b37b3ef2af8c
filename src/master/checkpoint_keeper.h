#pragma once

#include "base/worker.h"
#include "master/restorer.h"

namespace gradwell {

// Takes checkpoints when they are due, and restores one when that is needed. It has a thread to
// itself, since it waits for the disk, though never past a deadline. `record` is as the store has
// it.
void KeepCheckpoints(Reign reign, CheckpointRecord record, const StopSignal& stop);

}  // namespace gradwell
