#pragma once

#include <chrono>

namespace gradwell {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Seconds Since(Clock::time_point start) { return Clock::now() - start; }

inline Clock::time_point After(Clock::time_point start, Seconds time) {
  return start + std::chrono::duration_cast<Clock::duration>(time);
}

}  // namespace gradwell
