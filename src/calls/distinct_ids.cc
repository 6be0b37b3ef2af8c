#include "calls/distinct_ids.h"

#include <algorithm>
#include <numeric>

#include "base/bytes.h"
#include "param/sharding.h"

namespace gradwell {

size_t CountIds(std::span<const IdList> lists) {
  size_t count = 0;
  for (const IdList& list : lists) count += list.ids.size();
  return count;
}

void DistinctIds::Assign(std::span<const IdList> lists, uint32_t shard_count) {
  // These serve all the tables of a thread, so that they stay in the cache.
  thread_local Buffer id_scratch;
  thread_local Buffer place_scratch;
  const size_t total = CountIds(lists);
  uint64_t* const found = AsMutable<uint64_t>(id_scratch.Resize(total * sizeof(uint64_t))).data();
  uint32_t* const first_places =
      AsMutable<uint32_t>(place_scratch.Resize(2 * total * sizeof(uint32_t))).data();
  uint64_t* end = found;
  for (const auto& [ids, padding] : lists) {
    end = padding ? std::ranges::remove_copy(ids, end, *padding).out
                  : std::ranges::copy(ids, end).out;
  }
  const uint32_t count = MergeDuplicates({found, end}, first_places);

  // The distinct ids are dealt to their shards. Each one's entry holds its shard, and then its
  // place.
  uint32_t* const entries = first_places + total;
  starts_.assign(shard_count + 1, 0);
  uint32_t* const cursors = starts_.data() + 1;
  for (uint32_t i = 0; i < count; ++i) entries[i] = Number(ShardOfRow(found[i], shard_count));
  for (uint32_t i = 0; i < count; ++i) ++cursors[entries[i]];
  std::exclusive_scan(cursors, cursors + shard_count, cursors, uint32_t{0});
  ids_.resize(count);
  for (uint32_t i = 0; i < count; ++i) entries[i] = cursors[entries[i]]++;
  for (uint32_t i = 0; i < count; ++i) ids_[entries[i]] = found[i];

  places_.resize(total);
  uint32_t* place = places_.data();
  const uint32_t* next = first_places;
  const uint32_t* const last = first_places + (end - found);
  for (const auto [ids, padding] : lists) {
    for (const uint64_t id : ids)
      *place++ = id == padding || next == last ? count : entries[*next++];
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
