#include "monitor/pace.h"

namespace gradwell {

void Pace::Note(double time, uint64_t count) {
  const auto value = static_cast<double>(count);
  if (time < time_ || (!changes_.empty() && value < changes_.back().value)) changes_.clear();
  time_ = time;
  if (changes_.empty() || value > changes_.back().value) changes_.push_back({time, value});
  while (changes_.size() > 2 && time - changes_[1].time >= memory_) changes_.pop_front();
}

double Pace::PerSecond() const {
  if (changes_.size() < 2 || time_ <= changes_.front().time) return 0;
  return (changes_.back().value - changes_.front().value) / (time_ - changes_.front().time);
}

}  // namespace gradwell
