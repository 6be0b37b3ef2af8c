#include "client/sharded_ids.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/bytes.h"
#include "param/sharding.h"

namespace gradwell {

size_t CountIds(std::span<const IdList> lists) {
  size_t count = 0;
  for (const IdList& list : lists) count += list.ids.size();
  return count;
}

void ShardedIds::Deal(std::span<const IdList> lists, uint32_t shard_count) {
  static_assert(kMaxShardCount < UINT16_MAX);
  thread_local Buffer scratch;
  const size_t count = CountIds(lists);
  const auto shards = AsMutable<uint16_t>(scratch.Resize(count * sizeof(uint16_t)));
  starts_.assign(shard_count + 2, 0);
  uint32_t* const cursors = starts_.data() + 1;
  uint32_t position = 0;
  for (const IdList list : lists) {
    for (const uint64_t id : list.ids) {
      const uint32_t shard = id == list.padding ? shard_count : Number(ShardOfRow(id, shard_count));
      shards[position++] = static_cast<uint16_t>(shard);
      ++cursors[shard];
    }
  }
  std::exclusive_scan(cursors, cursors + shard_count + 1, cursors, uint32_t{0});
  ids_.resize(count);
  entries_.resize(count);
  position = 0;
  for (const IdList list : lists) {
    for (const uint64_t id : list.ids) {
      const uint32_t place = cursors[shards[position]]++;
      ids_[place] = id;
      entries_[place] = {position++, 0};
    }
  }
}

// Whether an id is new cannot be predicted, so no branch depends on that.
ShardedIds::Range ShardedIds::Merge(ShardId shard) {
  const uint32_t first = starts_[Number(shard)];
  const uint32_t size = starts_[Number(shard) + 1] - first;
  if (size < 2) return {first, size};
  uint64_t* const ids = &ids_[first];
  Entry* const entries = &entries_[first];

  // Mostly empty, so that few ids probe twice. A slot has the index of an id's first entry, and a
  // free one has a number above all of those.
  thread_local Buffer scratch;
  const size_t mask = std::bit_ceil(std::min(16 * size_t{size}, 2 * size_t{size} + 2048)) - 1;
  const auto slots = AsMutable<uint32_t>(scratch.Resize((mask + 1) * sizeof(uint32_t)));
  std::memset(slots.data(), 0xff, slots.size_bytes());
  for (uint32_t i = 0; i < size; ++i) {
    size_t slot = Mix64(ids[i]) & mask;
    while (ids[std::min(slots[slot], i)] != ids[i]) slot = (slot + 1) & mask;
    entries[i].row = slots[slot] = std::min(slots[slot], i);
  }

  uint32_t count = 0;
  for (uint32_t i = 0; i < size; ++i) {
    const uint32_t earliest = std::exchange(entries[i].row, count);
    entries[i].row = entries[earliest].row;
    ids[count] = ids[i];
    count += earliest == i ? 1 : 0;
  }
  return {first, count};
}

}  // namespace gradwell
