#include "membership/scale.h"

#include "base/fail.h"
#include "records/keys.h"

namespace gradwell {

Settings ChangeSettings(Store& store, const std::function<void(Settings&)>& change, Waiter& waiter,
                        std::vector<Transaction::Guard> guards) {
  for (guards.push_back({keys::kSettings});;) {
    const std::optional<Entry> entry = store.Get(keys::kSettings, waiter);
    if (!entry) Fail("no master has started this cluster yet (pass --servers to that)");
    const auto stored = Decode<Settings>(*entry);
    Settings settings = stored;
    change(settings);
    if (settings == stored) return settings;
    if (settings.servers == 0 || settings.servers > settings.shards) {
      Fail("the cluster has {0} shards, so it takes 1 to {0} servers", settings.shards);
    }
    guards.back().modified = entry->modified;
    store.Commit({.guards = guards, .puts = {{entry->key, Encode(settings)}}}, waiter);
  }
}

}  // namespace gradwell
