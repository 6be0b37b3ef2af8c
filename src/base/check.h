#pragma once

namespace gradwell {

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace gradwell

// Stops the process, in every build, when an invariant of ours is broken. Never for bad input.
#define GRADWELL_CHECK(condition)                         \
  (__builtin_expect(static_cast<bool>(condition), 1) != 0 \
       ? void()                                           \
       : ::gradwell::CheckFailed(#condition, __FILE__, __LINE__))
