#include "client/distinct_ids.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/bytes.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

// Numbers ids from 1 as they first appear. One serves all the tables of a thread, so that it stays
// in the cache.
class Numbering {
 public:
  void Reset(size_t most_ids) {
    // Mostly empty, so that the probe's branch is predictable. Zero marks a free slot.
    const size_t slots = std::bit_ceil(std::min(8 * most_ids, 2 * most_ids + 32768));
    std::ranges::fill(AsMutable<uint32_t>(slots_.Resize(slots * sizeof(uint32_t))), 0);
    ids_.Resize((most_ids + 2) * sizeof(uint64_t));
    count_ = 0;
  }

  // Padding gets 0. Whether an id is new cannot be predicted, so no branch depends on that.
  void Add(const IdList& list, uint32_t* numbers) {
    const auto slots = AsMutable<uint32_t>(slots_.bytes());
    const size_t mask = slots.size() - 1;
    uint64_t* const known = AsMutable<uint64_t>(ids_.bytes()).data();
    const std::optional<uint64_t> padding = list.padding;
    uint32_t next = count_ + 1;
    for (const uint64_t id : list.ids) {
      if (id == padding) {
        *numbers++ = 0;
        continue;
      }
      known[0] = known[next] = id;  // So a free slot ends the search too.
      size_t slot = Mix64(id) & mask;
      while (known[slots[slot]] != id) slot = (slot + 1) & mask;
      const uint32_t is_new = slots[slot] == 0 ? 1 : 0;
      *numbers++ = slots[slot] += is_new * next;
      next += is_new;
    }
    count_ = next - 1;
  }

  std::span<const uint64_t> ids() const { return As<uint64_t>(ids_.bytes()).subspan(1, count_); }

 private:
  Buffer slots_;
  Buffer ids_;
  uint32_t count_ = 0;
};

}  // namespace

size_t CountIds(std::span<const IdList> lists) {
  size_t count = 0;
  for (const IdList& list : lists) count += list.ids.size();
  return count;
}

void DistinctIds::Assign(std::span<const IdList> lists, uint32_t shard_count) {
  thread_local Numbering numbering;
  thread_local Buffer scratch;
  places_.resize(CountIds(lists));
  numbering.Reset(places_.size());
  uint32_t* numbers = places_.data();
  for (const IdList& list : lists)
    numbering.Add(list, std::exchange(numbers, numbers + list.ids.size()));

  // The ids are dealt to their shards. Each one's entry holds its shard, and then its place.
  const std::span<const uint64_t> found = numbering.ids();
  const auto entries = AsMutable<uint32_t>(scratch.Resize((found.size() + 1) * sizeof(uint32_t)));
  starts_.assign(shard_count + 1, 0);
  uint32_t* const cursors = starts_.data() + 1;
  for (size_t i = 0; i < found.size(); ++i)
    ++cursors[entries[i + 1] = Number(ShardOfRow(found[i], shard_count))];
  std::exclusive_scan(cursors, cursors + shard_count, cursors, uint32_t{0});
  ids_.resize(found.size());
  for (size_t i = 0; i < found.size(); ++i) {
    entries[i + 1] = cursors[entries[i + 1]]++;
    ids_[entries[i + 1]] = found[i];
  }
  entries[0] = static_cast<uint32_t>(found.size());
  for (uint32_t& place : places_) place = entries[place];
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
