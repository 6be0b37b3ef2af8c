#pragma once

#include <algorithm>
#include <cmath>

#include "param/rule.h"

namespace gradwell {

// FTRL works each weight out afresh from its state, so the next push would undo an assignment. This
// sets z to what gives the record's weights, and leaves the squares.
template <class T>
void AnchorFtrl(const Step<T>& step, T* record, size_t weights) {
  for (size_t i = 0; i < weights; ++i) {
    const T weight = record[i];
    const T scale = std::sqrt(record[weights + i]) + (step.eps + step.l2);
    T& z = record[2 * weights + i];
    z = weight == 0 ? std::clamp(z, -step.l1, step.l1)
                    : -weight * scale - std::copysign(step.l1, weight);
  }
}

}  // namespace gradwell
