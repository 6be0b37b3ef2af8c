// One seeded run.
#pragma once

#include "simulator/world.h"

namespace gradwell::sim {

enum class Mode {
  kSafety,    // Many faults that heal, then quiet until all has settled, and then an audit.
  kDays,      // The same, over the many datasets of days.h.
  kLiveness,  // A few of those, then faults that never heal, and an audit while they last.
};

// Throws Violation if Gradwell has lost or doubled an update, let copies differ, or stopped for
// good.
void Simulate(uint64_t seed, Mode mode, Tally& tally);

}  // namespace gradwell::sim
