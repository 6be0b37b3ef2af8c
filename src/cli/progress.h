#pragma once

#include <cstdint>

#include "base/clock.h"

namespace gradwell {

// Shows training's progress on standard error: a bar that redraws itself on a terminal, and a plain
// line now and then elsewhere.
class Progress {
 public:
  // Losses are shown multiplied by `loss_scale`.
  Progress(uint64_t rows_per_pass, uint32_t passes, double loss_scale, double share_at_start);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // What this machine's trainers have done.
  void Add(uint64_t rows, double summed_loss);
  // What the whole cluster has, as a share of the run.
  void Reach(double share);

  // Since the start, by the whole cluster.
  uint64_t rows() const { return done() - rows_at_start_; }
  Seconds elapsed() const { return Since(start_); }
  // The mean over about the last pass, or the last 100,000 rows if those are fewer. NaN if none was
  // added.
  double loss() const { return loss_scale_ * recent_loss_ / recent_rows_; }

 private:
  uint64_t total() const { return rows_per_pass_ * passes_; }
  uint64_t RowsIn(double share) const;
  uint64_t done() const;
  void ShowIfDue();

  const uint64_t rows_per_pass_;
  const uint32_t passes_;
  const double loss_scale_;
  const bool on_terminal_;
  const Clock::time_point start_ = Clock::now();
  Seconds next_show_{0};
  const uint64_t rows_at_start_;
  uint64_t added_ = 0;
  uint64_t reached_ = 0;
  uint64_t shown_ = 0;
  double recent_rows_ = 0;
  double recent_loss_ = 0;
};

}  // namespace gradwell
