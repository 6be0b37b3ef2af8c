#include "client/distinct_ids.h"

#include <algorithm>

namespace gradwell {

void DistinctIds::Assign(std::span<const IdList> lists, uint32_t shard_count) {
  // One for all the tables of a thread, so that it stays in the cache.
  thread_local ShardedIds sharded;
  sharded.Deal(lists, shard_count);
  std::vector<ShardedIds::Range> ranges(shard_count);
  starts_.assign(shard_count + 1, 0);
  for (uint32_t shard = 0; shard < shard_count; ++shard) {
    ranges[shard] = sharded.Merge(ShardId{shard});
    starts_[shard + 1] = starts_[shard] + ranges[shard].count;
  }
  ids_.resize(starts_.back());
  places_.assign(sharded.ids().size(), starts_.back());
  for (uint32_t shard = 0; shard < shard_count; ++shard) {
    const uint32_t start = starts_[shard];
    std::copy_n(sharded.ids().data() + ranges[shard].first, ranges[shard].count,
                ids_.data() + start);
    for (const auto& [position, row] : sharded.entries(ShardId{shard}))
      places_[position] = start + row;
  }
}

// The ids are those of the same positions, so they first appear in the same order too.
bool DistinctIds::Matches(std::span<const IdList> lists) const {
  if (CountIds(lists) != places_.size()) return false;
  const uint32_t* place = places_.data();
  for (const auto& [ids, padding] : lists) {
    for (const uint64_t id : ids) {
      if (id == padding ? *place != size() : *place == size() || ids_[*place] != id) return false;
      ++place;
    }
  }
  return true;
}

}  // namespace gradwell
