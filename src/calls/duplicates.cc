#include "calls/duplicates.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/bytes.h"
#include "base/mix.h"

namespace gradwell {

// Whether an id is new cannot be predicted, so no branch depends on that.
uint32_t MergeDuplicates(std::span<uint64_t> ids, uint32_t* places) {
  const auto size = static_cast<uint32_t>(ids.size());
  if (size < 2) {
    std::fill_n(places, size, 0);
    return size;
  }
  // A hash table that is mostly empty, so that few ids probe twice. A slot has the index at which
  // its id first appears, and a free one has a number above all of those.
  thread_local Buffer scratch;
  const size_t slot_count = std::bit_ceil(std::min(8 * ids.size(), 2 * ids.size() + 32768));
  const auto mask = static_cast<uint32_t>(std::min(slot_count - 1, size_t{UINT32_MAX}));
  const auto slots = AsMutable<uint32_t>(scratch.Resize((size_t{mask} + 1) * sizeof(uint32_t)));
  std::memset(slots.data(), 0xff, slots.size_bytes());
  for (uint32_t i = 0; i < size; ++i) places[i] = static_cast<uint32_t>(Mix64(ids[i])) & mask;
  for (uint32_t i = 0; i < size; ++i) {
    uint32_t slot = places[i];
    while (ids[std::min(slots[slot], i)] != ids[i]) slot = (slot + 1) & mask;
    places[i] = slots[slot] = std::min(slots[slot], i);
  }

  uint32_t count = 0;
  for (uint32_t i = 0; i < size; ++i) {
    const uint32_t earliest = std::exchange(places[i], count);
    places[i] = places[earliest];
    ids[count] = ids[i];
    count += earliest == i ? 1 : 0;
  }
  return count;
}

}  // namespace gradwell
