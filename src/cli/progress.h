#pragma once

#include <cstdint>

#include "base/clock.h"

namespace gradwell {

// Shows training's progress on standard error: a bar that redraws itself on a terminal, and a plain
// line now and then elsewhere.
class Progress {
 public:
  // Losses are shown multiplied by `loss_scale`.
  Progress(uint64_t rows_per_pass, uint32_t passes, double loss_scale);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Add(uint64_t rows, double summed_loss);

  uint64_t rows() const { return rows_; }
  Seconds elapsed() const { return Since(start_); }
  // The mean over about the last pass, or the last 100,000 rows if those are fewer.
  double loss() const { return loss_scale_ * recent_loss_ / recent_rows_; }

 private:
  void Show();

  const uint64_t rows_per_pass_;
  const uint32_t passes_;
  const double loss_scale_;
  const bool on_terminal_;
  const Clock::time_point start_ = Clock::now();
  Seconds next_show_{0};
  uint64_t rows_ = 0;
  double recent_rows_ = 0;
  double recent_loss_ = 0;
};

}  // namespace gradwell
