// Which rows a table keeps.
#pragma once

#include <cstdint>

namespace gradwell {

// A row that goes reads as its initial value again, and its optimizer state goes with it. Rows go
// at the end of an update, and the same ones on every copy of a shard.
struct Retention {
  // An id gets a row with this many pushes. The gradients of those before the last are dropped.
  uint32_t min_count = 1;
  // A row goes after this many of the table's steps with no push or assign to it. 0 is never.
  uint32_t expire_after = 0;
  // Each shard keeps its share of this many rows, and the least recently updated go first. It must
  // be at least the number of shards. 0 is no limit.
  uint64_t max_rows = 0;

  bool operator==(const Retention&) const = default;
};

}  // namespace gradwell
