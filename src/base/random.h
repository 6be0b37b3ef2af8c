#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/mix.h"

namespace gradwell {

// Seeded random numbers that are the same on every machine, which <random>'s distributions and
// std::shuffle are not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() { return Mix64(state_ += 0x9e3779b97f4a7c15); }
  // In [0, bound).
  uint64_t Below(uint64_t bound) { return (static_cast<__uint128_t>(Next()) * bound) >> 64; }
  // In [0, 1).
  double Unit() { return static_cast<double>(Next() >> 11) * 0x1p-53; }
  // Two independent draws from the standard normal distribution.
  std::pair<double, double> NormalPair();

  template <class T>
  void Shuffle(std::vector<T>& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[Below(i)]);
  }

 private:
  uint64_t state_;
};

// Unseeded, from the operating system.
uint64_t UniqueNumber();

}  // namespace gradwell
