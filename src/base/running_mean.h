#pragma once

#include <cstdint>

namespace gradwell {

// It keeps no sum, which could overflow, and the mean of equal values is exactly that value.
class RunningMean {
 public:
  // Takes in `count` values with this mean.
  void Add(double mean, uint64_t count = 1) {
    if (count == 0) return;
    count_ += count;
    const double share = static_cast<double>(count) / static_cast<double>(count_);
    if (mean != value_) value_ = value_ * (1 - share) + mean * share;
  }

  double value() const { return value_; }
  uint64_t count() const { return count_; }

 private:
  double value_ = 0;
  uint64_t count_ = 0;
};

}  // namespace gradwell
