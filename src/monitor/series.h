#pragma once

#include <cstddef>
#include <deque>
#include <vector>

namespace gradwell {

// One quantity over time, in bounded memory however long a run takes.
class Series {
 public:
  struct Point {
    double time = 0;
    double value = 0;
  };

  static constexpr size_t kMaxPoints = 300;  // In either view.

  void Add(double time, double value);

  // The latest points, as they were added.
  std::vector<Point> Recent() const { return {recent_.begin(), recent_.end()}; }
  // From the start: each is the mean of a stretch, and all but the last of equally many.
  std::vector<Point> Whole() const;

 private:
  std::deque<Point> recent_;
  std::vector<Point> sums_;
  size_t stretch_ = 1;
  size_t count_ = 0;
};

}  // namespace gradwell
