// One seeded run.
#pragma once

#include <cstdint>

#include "base/memory_pool.h"
#include "simulator/cluster.h"

namespace gradwell::sim {

enum class Mode {
  kSafety,    // Many faults that heal, then quiet until all has settled, and then an audit.
  kLiveness,  // A few of those, then faults that never heal, and an audit while they last.
};

// Throws if Gradwell has lost or doubled an update, let copies differ, or stopped for good. With
// `trace`, prints every fault and placement.
void Simulate(uint64_t seed, Mode mode, MemoryPool& pool, bool trace, Tally& tally);

}  // namespace gradwell::sim
