#include "membership/scale.h"

#include "base/fail.h"
#include "membership/keys.h"
#include "membership/records.h"

namespace gradwell {

void SetDesiredServers(Store& store, uint32_t servers, Waiter& waiter) {
  for (;;) {
    const std::optional<Entry> entry = store.Get(keys::kSettings, waiter);
    if (!entry) Fail("no master has started this cluster yet (pass --servers to that)");
    auto settings = Decode<Settings>(*entry);
    if (settings.servers == servers) return;
    if (servers == 0 || servers > settings.shards) {
      Fail("the cluster has {0} shards, so it takes 1 to {0} servers", settings.shards);
    }
    settings.servers = servers;
    store.Commit(
        {.guards = {{entry->key, entry->modified}}, .puts = {{entry->key, Encode(settings)}}},
        waiter);
  }
}

}  // namespace gradwell
