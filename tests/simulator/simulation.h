// One seeded run: faults for a while, then quiet until all has settled, and then an audit.
#pragma once

#include <map>
#include <string>

#include "base/memory_pool.h"
#include "shard/chain_options.h"

namespace gradwell::sim {

// How often each kind of thing happened.
using Tally = std::map<std::string, uint64_t>;

// Throws if Gradwell has lost or doubled an update, let copies differ, or stopped for good. With
// `trace`, prints every fault and placement.
void Simulate(uint64_t seed, BrokenRule broken, MemoryPool& pool, bool trace, Tally& tally);

}  // namespace gradwell::sim
