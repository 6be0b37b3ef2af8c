#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace gradwell {

// How a dataset's batches fall into rounds, which are numbered from 0 through all passes. A pass's
// last round may be short. A batch's ordinal is round * size + slot, so short rounds leave gaps.
struct RoundGrid {
  uint64_t batches = 0;  // In each pass.
  uint32_t size = 0;

  uint64_t rounds_per_pass() const { return DivideUp(batches, size); }
  uint32_t SlotsIn(uint64_t round) const {
    const bool is_last = (round + 1) % rounds_per_pass() == 0;
    return is_last ? static_cast<uint32_t>((batches - 1) % size) + 1 : size;
  }

  uint64_t FirstOf(uint64_t round) const { return round * size; }
  uint64_t RoundOf(uint64_t ordinal) const { return ordinal / size; }
  uint32_t SlotOf(uint64_t ordinal) const { return static_cast<uint32_t>(ordinal % size); }
};

}  // namespace gradwell
