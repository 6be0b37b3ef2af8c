#include "base/check.h"

#include <cstdio>
#include <cstdlib>

namespace gradwell {

void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: internal error: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace gradwell
