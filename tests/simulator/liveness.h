#pragma once

#include "simulator/cluster.h"

namespace gradwell::sim {

// Picks a healthy core: the store, a master, a copy of each shard, a trainer, and the clients that
// make plain pushes. Other processes get a fault that never heals. Returns when the datasets have
// ended, and throws Violation if training or pushing stands still for more than a few leases.
void RunWithLastingFaults(Cluster& cluster);

}  // namespace gradwell::sim
