#pragma once

#include <cstdint>

#include "store/store.h"

namespace gradwell {

// Sets the desired number of servers; the master and the servers do the rest. Throws
// InvalidArgument if the cluster has no settings yet, or too few shards.
void SetDesiredServers(Store& store, uint32_t servers, Waiter& waiter);

}  // namespace gradwell
