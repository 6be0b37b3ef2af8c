#pragma once

#include "base/bytes.h"
#include "base/clock.h"
#include "spill/fetch.h"

namespace gradwell {

struct ChainOptions {
  Seconds lease{5};
  Seconds failover{1};
  // A head takes no more writes for a shard while this much is on its way down the chain.
  size_t max_log_bytes = 64 * kMiB;
  // Small, since updates queue behind chunks.
  size_t chunk_bytes = 512 * kKiB;
  size_t changes_frame_bytes = 512 * kKiB;  // For a serving replica.
  // Writes wait while a checkpoint has yet to take this much, or an eighth of the shard if that is
  // more, of the old values that were copied for it.
  size_t max_kept_bytes = 64 * kMiB;
  // How long the disk may keep a checkpoint or a restore waiting with no sign of progress.
  Seconds disk_deadline{30};
  uint32_t reactors = 1;       // That share the server's memory.
  Fetcher* fetcher = nullptr;  // The reactor's, if the server spills.

  // A head answers pulls at once for this long after it logged an update that its chain has
  // acknowledged. It is over by the time that a silent head is replaced.
  Seconds read_lease() const { return failover / 2; }
};

}  // namespace gradwell
