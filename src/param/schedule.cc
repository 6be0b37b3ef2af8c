#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "gradwell/optimizer.h"

namespace gradwell {

Schedule::Schedule(double rate) : Schedule(std::vector<Point>{{0, rate}}) {}

Schedule::Schedule(std::vector<Point> points) : points_(std::move(points)) {
  constexpr size_t kMaxPoints = 256;
  if (points_.empty() || points_.size() > kMaxPoints) {
    Fail("a schedule takes 1 to {} points, not {}", kMaxPoints, points_.size());
  }
  for (size_t i = 0; i < points_.size(); ++i) {
    const auto [step, rate] = points_[i];
    if (!std::isfinite(rate) || rate < 0) {
      Fail("a learning rate must be finite and not negative, but this one is {}", rate);
    }
    if (i > 0 && step <= points_[i - 1].step) {
      Fail("a schedule's steps must increase, but {} follows {}", step, points_[i - 1].step);
    }
  }
}

Schedule Schedule::PerDataset(std::vector<Point> points) {
  Schedule schedule(std::move(points));
  schedule.per_dataset_ = true;
  return schedule;
}

double Schedule::At(uint64_t step) const {
  const auto after = std::partition_point(points_.begin(), points_.end(),
                                          [&](const Point& point) { return point.step <= step; });
  if (after == points_.begin()) return after->rate;
  const Point& before = *(after - 1);
  if (after == points_.end()) return before.rate;
  const double fraction =
      static_cast<double>(step - before.step) / static_cast<double>(after->step - before.step);
  return before.rate + (after->rate - before.rate) * fraction;
}

}  // namespace gradwell
