#pragma once

#include <chrono>

namespace gradwell {

// The steady clock, read through base/system.cc.
struct Clock : std::chrono::steady_clock {
  static time_point now() noexcept;
};

using Seconds = std::chrono::duration<double>;

inline Seconds Since(Clock::time_point start) { return Clock::now() - start; }

inline Clock::time_point After(Clock::time_point start, Seconds time) {
  return start + std::chrono::duration_cast<Clock::duration>(time);
}

// For people and for other machines. Whatever decides by time uses Clock, which never jumps.
std::chrono::system_clock::duration TimeSince1970();

// In whole milliseconds.
inline double SecondsSince1970() {
  return Seconds(std::chrono::floor<std::chrono::milliseconds>(TimeSince1970())).count();
}

}  // namespace gradwell
