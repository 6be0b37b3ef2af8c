#include "membership/cluster_store.h"

#include "base/fail.h"
#include "base/random.h"
#include "membership/keys.h"

namespace gradwell {

ClusterStore::ClusterStore(std::string_view address, IfAbsent if_absent, Seconds request_timeout,
                           const Credentials& credentials, Waiter& waiter)
    : address_(address) {
  StoreAddress parsed = StoreAddress::Parse(address);
  root_ = ConnectToStore(parsed, request_timeout, credentials);
  Waiter outspoken = waiter.Outspoken();
  if (if_absent == IfAbsent::kCreate) {
    id_ = PutIfAbsent(*root_, keys::kClusterId, fmt::format("{:016x}", UniqueNumber()), outspoken)
              .value;
  } else if (const std::optional<Entry> id = root_->Get(keys::kClusterId, outspoken)) {
    id_ = id->value;
  }
  parsed.root += id_ + "/";
  keys_ = ConnectToStore(parsed, request_timeout, credentials);
}

bool ClusterStore::IsIntact(Waiter& waiter) const {
  const std::optional<Entry> id = root_->Get(keys::kClusterId, waiter);
  return id && id->value == id_;
}

void ClusterStore::FailAsWiped() const {
  Fail<StoreWiped>(
      "the store at {} was wiped: it no longer holds cluster {}, which this process joined (start "
      "every process again)",
      address_, id_);
}

Entry PutIfAbsent(Store& store, const std::string& key, const std::string& value, Waiter& waiter) {
  for (;;) {
    if (std::optional<Entry> stored = store.Get(key, waiter)) return std::move(*stored);
    store.Commit({.guards = {{key}}, .puts = {{key, value}}}, waiter);
  }
}

}  // namespace gradwell
