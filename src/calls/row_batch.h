#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "calls/distinct_ids.h"

namespace gradwell {

// Moves one table's rows between a caller's array and the shards, which have one row for each
// distinct id. It keeps its memory from call to call.
class RowBatch {
 public:
  // The caller's array has a row for each of these ids, which may repeat.
  void Assign(std::span<const uint64_t> ids, size_t dim, uint32_t shard_count);
  // The caller's array has a row for each distinct id already. They must outlive this use.
  void Borrow(const DistinctIds& ids, size_t dim);

  bool HasIds(ShardId shard) const;
  // Where in ids() the shard's distinct ids are. The first call finds them, which can wait until
  // the servers have other shards to work on.
  IdRange Merge(ShardId shard);
  std::span<const uint64_t> ids() const {
    return is_borrowed() ? borrowed_->ids() : std::span(ids_);
  }
  bool is_borrowed() const { return borrowed_ != nullptr; }
  size_t dim() const { return dim_; }

  // Must precede a Gather() or Scatter() of fewer than all of the merged shard's ids.
  void AllowPieces(ShardId shard);

  // Both take some of a shard's distinct ids, whose rows are at `rows`.
  enum class Duplicates { kSum, kKeepLast };
  void Gather(ShardId shard, IdRange range, const float* array, Duplicates duplicates,
              float* rows) const;
  void Scatter(ShardId shard, IdRange range, const float* rows, float* array) const;

 private:
  // One of the caller's ids.
  struct Entry {
    uint32_t position;  // In the caller's array.
    uint32_t place;     // In ids(), once its shard is merged.
  };

  // Those of one id are in the caller's order.
  std::span<const Entry> EntriesOf(ShardId shard, IdRange range) const;

  size_t dim_ = 0;
  const DistinctIds* borrowed_ = nullptr;
  // The caller's ids in the order of their shards.
  std::vector<uint32_t> starts_;  // Of each shard's, and then their end.
  std::vector<uint64_t> ids_;
  std::vector<Entry> entries_;
  std::vector<IdRange> merged_;  // By shard. Its count is 0 until it is merged.
};

}  // namespace gradwell
