#include "membership/cluster_store.h"

#include "base/fail.h"
#include "base/random.h"
#include "membership/checked_store.h"
#include "membership/key_backup.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// A new process cannot tell a store that has just come back from a restored one. Those that can get
// a moment to mark it.
std::string JoinCluster(Store& root, bool is_etcd, Waiter& waiter) {
  constexpr Seconds kMoment{1};
  const Clock::time_point start = Clock::now();
  const std::string fresh = fmt::format("{:016x}", UniqueNumber());
  std::string id = PutIfAbsent(root, keys::kClusterId, fresh, waiter).value;
  if (is_etcd && id != fresh && Since(start) > kMoment)
    waiter.Pause(kMoment, [] { return "the store, which has only just come back"; });
  return id;
}

}  // namespace

ClusterStore::ClusterStore(std::string_view address, IfAbsent if_absent, Seconds request_timeout,
                           const Credentials& credentials, Waiter& waiter)
    : address_(address) {
  StoreAddress parsed = StoreAddress::Parse(address);
  is_etcd_ = parsed.kind != StoreAddress::Kind::kEmbedded;
  root_ = ConnectToStore(parsed, request_timeout, credentials);
  Waiter outspoken = waiter.Outspoken();
  const std::string id = if_absent == IfAbsent::kCreate
                             ? JoinCluster(*root_, is_etcd_, outspoken)
                             : root_->Get(keys::kClusterId, outspoken).value_or(Entry()).value;
  detector_ = std::make_unique<RestoreDetector>(*root_, address_, id, outspoken);
  parsed.root += detector_->space().prefix();
  if (is_etcd_) {
    keys_ = CheckedStore(*root_, *detector_);
  } else {
    keys_ = ConnectToStore(parsed, request_timeout, credentials);
  }
}

void ClusterStore::Check(Waiter& waiter) const {
  detector_->Check(waiter);
  if (wiped()) FailAsWiped();
}

std::unique_ptr<KeyBackup> ClusterStore::StartBackup() const {
  return is_etcd_ ? std::make_unique<KeyBackup>(*keys_, *root_, *detector_) : nullptr;
}

Entry PutIfAbsent(Store& store, const std::string& key, const std::string& value, Waiter& waiter) {
  for (;;) {
    if (std::optional<Entry> stored = store.Get(key, waiter)) return std::move(*stored);
    store.Commit({.guards = {{key}}, .puts = {{key, value}}}, waiter);
  }
}

}  // namespace gradwell
