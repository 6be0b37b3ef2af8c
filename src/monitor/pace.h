#pragma once

#include <cstdint>
#include <deque>

#include "monitor/series.h"

namespace gradwell {

// How fast a count has been rising of late, even if it rises seldom. Times are in seconds.
class Pace {
 public:
  explicit Pace(double memory) : memory_(memory) {}

  // A count that falls, as after a rewind, starts it afresh.
  void Note(double time, uint64_t count);
  // Zero until the count has risen. It sinks while the count stands still.
  double PerSecond() const;
  // Whether it has risen within the memory.
  bool IsRising() const { return changes_.size() > 1 && time_ - changes_.back().time < memory_; }

 private:
  double memory_;
  double time_ = 0;
  // The changes within the memory, and one before. The latest two are always kept.
  std::deque<Series::Point> changes_;
};

}  // namespace gradwell
