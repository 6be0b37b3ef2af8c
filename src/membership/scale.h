#pragma once

#include <cstdint>
#include <functional>

#include "records/records.h"
#include "store/store.h"

namespace gradwell {

// Changes the settings as they are in the store, and returns the result. `change` may run more than
// once. Throws InvalidArgument if the cluster has no settings yet, or would have too few shards.
Settings ChangeSettings(Store& store, const std::function<void(Settings&)>& change, Waiter& waiter,
                        std::vector<Transaction::Guard> guards = {});

// The master and the servers do the rest.
inline void SetDesiredServers(Store& store, uint32_t servers, Waiter& waiter) {
  ChangeSettings(
      store, [servers](Settings& settings) { settings.servers = servers; }, waiter);
}

}  // namespace gradwell
