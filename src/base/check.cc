#include "base/check.h"

#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace gradwell {

void CheckFailed(const char* condition, const char* file, int line) {
  // A full pipe must not keep a broken process alive.
  pollfd room = {STDERR_FILENO, POLLOUT, 0};
  if (poll(&room, 1, /*timeout=*/1000) != 0)
    std::fprintf(stderr, "%s:%d: internal error: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace gradwell
