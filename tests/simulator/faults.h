#pragma once

#include "simulator/cluster.h"

namespace gradwell::sim {

// Runs the cluster for a while, with random faults that each heal within 2.5 leases.
void RunWithPassingFaults(Cluster& cluster, Seconds time);

}  // namespace gradwell::sim
