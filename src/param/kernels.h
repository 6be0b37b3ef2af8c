// The vector loops, dispatched to the best instruction set at run time. Every one gives the same
// bits: they use only IEEE 754's exactly rounded operations, and sum in a fixed order.
#pragma once

#include <cstddef>
#include <span>

#include "param/rule.h"

namespace gradwell {

// A batch of records to update. Each record is `weights` weights followed by the rule's state,
// and takes the next `weights` gradients. A record is a table's row or a tensor's block.
template <class T>
struct Records {
  std::span<T* const> starts;
  const T* gradients;
  size_t weights;
  size_t row_width;  // Divides `weights`. Only RowwiseAdagrad looks at it.
  // If not 0, `starts` is followed by kRecordsAhead more pointers, and this much of each record is
  // loaded ahead of its use.
  size_t prefetched_size = 0;
};

void ApplyStep(const Step<float>& step, const Records<float>& records);
void ApplyStep(const Step<double>& step, const Records<double>& records);

// Whether no value is a NaN or has a magnitude above the limit.
bool AllWithin(std::span<const float> values, float limit);
bool AllWithin(std::span<const double> values, double limit);

}  // namespace gradwell
