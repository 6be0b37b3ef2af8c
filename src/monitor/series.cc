#include "monitor/series.h"

#include <algorithm>

namespace gradwell {

void Series::Add(double time, double value) {
  static_assert(kMaxPoints % 2 == 0);
  recent_.push_back({time, value});
  if (recent_.size() > kMaxPoints) recent_.pop_front();

  if (count_ == kMaxPoints * stretch_) {
    for (size_t i = 0; i < kMaxPoints; i += 2)
      sums_[i / 2] = {sums_[i].time + sums_[i + 1].time, sums_[i].value + sums_[i + 1].value};
    sums_.resize(kMaxPoints / 2);
    stretch_ *= 2;
  }
  if (count_++ % stretch_ == 0) sums_.emplace_back();
  sums_.back().time += time;
  sums_.back().value += value;
}

std::vector<Series::Point> Series::Whole() const {
  std::vector<Point> means;
  for (const Point& sum : sums_) {
    const auto count = static_cast<double>(std::min(stretch_, count_ - means.size() * stretch_));
    means.push_back({sum.time / count, sum.value / count});
  }
  return means;
}

}  // namespace gradwell
