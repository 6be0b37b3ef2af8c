#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gradwell {

// The end of a record, in a table that admits or evicts rows. Checkpoints hold it as it lies here.
struct RowAge {
  static constexpr size_t kFloats = 4;
  // Steps wrap around, and none that is compared is further back than this.
  static constexpr uint32_t kMaxSteps = (uint32_t{1} << 31) - 1;

  uint64_t tick = 0;    // Rises with each id that the shard writes. Zero until the first write.
  uint32_t step = 0;    // The table's, at that write.
  uint32_t pushes = 0;  // Only while the id has no row.

  static RowAge At(const float* place) {
    RowAge age;
    std::memcpy(static_cast<void*>(&age), place, sizeof age);
    return age;
  }
  void StoreAt(float* place) const { std::memcpy(place, this, sizeof *this); }
};

static_assert(sizeof(RowAge) == RowAge::kFloats * sizeof(float));

}  // namespace gradwell
