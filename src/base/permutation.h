#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "base/mix.h"

namespace gradwell {

// A seeded order of the numbers below `size` that takes no memory: a Feistel network over the next
// power of four, repeated until its result is in range.
class Permutation {
 public:
  Permutation(uint64_t size, uint64_t seed)
      : size_(size), seed_(seed), half_bits_(static_cast<int>(std::bit_width(size) + 1) / 2) {}

  // The argument of each must be below the size.
  uint64_t operator[](uint64_t position) const {
    do {
      uint64_t high = position >> half_bits_;
      uint64_t low = position & mask();
      for (uint64_t round = 0; round < kRounds; ++round)
        high = std::exchange(low, high ^ Scramble(low, round));
      position = high << half_bits_ | low;
    } while (position >= size_);
    return position;
  }
  uint64_t PositionOf(uint64_t number) const {
    do {
      uint64_t high = number >> half_bits_;
      uint64_t low = number & mask();
      for (uint64_t round = kRounds; round-- > 0;)
        low = std::exchange(high, low ^ Scramble(high, round));
      number = high << half_bits_ | low;
    } while (number >= size_);
    return number;
  }

 private:
  static constexpr uint64_t kRounds = 6;

  uint64_t mask() const { return (uint64_t{1} << half_bits_) - 1; }
  uint64_t Scramble(uint64_t half, uint64_t round) const {
    return Mix64(seed_, half * kRounds + round) & mask();
  }

  uint64_t size_;
  uint64_t seed_;
  int half_bits_;
};

}  // namespace gradwell
