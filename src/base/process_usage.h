// What a process takes of its machine.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "base/clock.h"

namespace gradwell {

// Zero if it cannot be read.
uint64_t ResidentBytes(pid_t pid);

// The processor time of this process, and of the calling thread.
Seconds ProcessTime();
Seconds ThreadTime();

}  // namespace gradwell
