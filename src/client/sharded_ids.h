#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"

namespace gradwell {

struct IdList {
  std::span<const uint64_t> ids;
  std::optional<uint64_t> padding;  // An id that stands for no row.
};

size_t CountIds(std::span<const IdList> lists);

// Deals ids to their shards, and merges the duplicates of one shard at a time. That takes a hash
// table which fits the fastest cache, and can wait until the servers have other shards to work on.
// It keeps its memory from one Deal() to the next.
class ShardedIds {
 public:
  static constexpr size_t kMaxIds = size_t{1} << 31;

  struct Entry {
    uint32_t position;  // Among all the lists' ids.
    uint32_t row;       // Among its shard's distinct ids, once they are merged.
  };
  struct Range {
    uint32_t first = 0;
    uint32_t count = 0;
  };

  // The lists may hold kMaxIds in all. Padding is left out.
  void Deal(std::span<const IdList> lists, uint32_t shard_count);
  // At most once for each shard. Returns where in ids() its distinct ids are, in the order in which
  // they first appear.
  Range Merge(ShardId shard);

  std::span<const uint64_t> ids() const { return ids_; }
  // In the order of their positions.
  std::span<const Entry> entries(ShardId shard) const {
    return {entries_.data() + starts_[Number(shard)], entries_.data() + starts_[Number(shard) + 1]};
  }

 private:
  std::vector<uint32_t> starts_;  // Of each shard's entries and ids, and then of the padding.
  std::vector<uint64_t> ids_;
  std::vector<Entry> entries_;
};

}  // namespace gradwell
