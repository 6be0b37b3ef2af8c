#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "param/sharding.h"

namespace gradwell {

// One call's ids for one table, grouped by shard with duplicates merged, and room for one row for
// each distinct id. It keeps its memory from call to call.
class RowBatch {
 public:
  static constexpr size_t kMaxIds = size_t{1} << 31;

  void GroupByShard(std::span<const uint64_t> ids, size_t dim, uint32_t shard_count);
  size_t dim() const { return dim_; }
  bool HasIds(ShardId shard) const { return groups_[Number(shard)].entry_count > 0; }
  // Must precede the methods below for this shard. Ids keep the order in which they first appear.
  void MergeDuplicates(ShardId shard);

  // Both start at a multiple of 64 bytes, and the ids are followed by zeros up to the next one.
  std::span<const uint64_t> ids(ShardId shard) const;
  std::span<float> rows(ShardId shard) const;

  // Fills a shard's rows from the caller's, which has one for each position.
  enum class Duplicates { kSum, kKeepLast };
  void Gather(ShardId shard, std::span<const float> values, Duplicates duplicates);
  // Copies a shard's rows to every position that asked for them.
  void Scatter(ShardId shard, std::span<float> out) const;

 private:
  struct Entry {
    uint32_t position;  // In the caller's arrays.
    uint32_t row;       // Among its shard's distinct ids.
  };
  struct Group {
    size_t first = 0;  // Of its entries, its ids and its rows.
    size_t entry_count = 0;
    size_t row_count = 0;
  };

  std::span<Entry> entries(ShardId shard) const;

  size_t dim_ = 0;
  std::vector<Group> groups_;
  std::vector<uint32_t> cursors_;
  Buffer shards_;   // uint16_t for each position.
  Buffer entries_;  // Entry for each position, by shard.
  Buffer ids_;
  Buffer rows_;
  std::vector<uint32_t> seen_;  // A hash table of one shard's rows.
};

}  // namespace gradwell
