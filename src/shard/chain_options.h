#pragma once

#include "base/bytes.h"
#include "base/clock.h"

namespace gradwell {

// The simulator proves that it can find faults by switching off one rule at a time. Nothing else
// sets this.
enum class BrokenRule {
  kNone,
  kMarks,           // A part that a mark covers is applied again.
  kWaitForChain,    // A duplicate is acknowledged while its original is still in the chain.
  kEpochs,          // Steps from an earlier epoch are taken.
  kWaitForRemoval,  // A member stops waiting for a successor that it cannot reach.
  kWaitForJoiner,   // A joiner is not waited for until it is admitted.
  kTasksFirst,      // A checkpoint notes which tasks are done after the shards are written.
  kGenerations,     // A task that was done before a rewind counts as done after it.
  kOneRound,        // A checkpoint's shards are cut in whichever rounds they happen to be.
  kNamedPulls,      // A pull does not bring its shard to the round that it names.
  kEvictions,       // A joiner is not told what was evicted during its snapshot.
};

struct ChainOptions {
  Seconds lease{5};
  // A head takes no more writes for a shard while this much is on its way down the chain.
  size_t max_log_bytes = 64 * kMiB;
  // Small, since updates queue behind chunks.
  size_t chunk_bytes = 512 * kKiB;
  // Writes wait while a checkpoint has yet to take this much, or an eighth of the shard if that is
  // more, of the old values that were copied for it.
  size_t max_kept_bytes = 64 * kMiB;
  BrokenRule broken_rule = BrokenRule::kNone;
};

}  // namespace gradwell
