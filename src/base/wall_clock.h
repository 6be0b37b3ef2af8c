// Times for people and for other machines. Whatever decides by time uses Clock, which never jumps.
#pragma once

#include "base/clock.h"

namespace gradwell {

// In whole milliseconds.
inline double SecondsSince1970() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return Seconds(std::chrono::floor<std::chrono::milliseconds>(now)).count();
}

}  // namespace gradwell
