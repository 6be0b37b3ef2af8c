#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "membership/restore_detector.h"
#include "store/connect.h"

namespace gradwell {

class KeyBackup;

// One cluster's keys in a store. Thread-safe.
class ClusterStore {
 public:
  // What to do if no cluster has been started at the address.
  enum class IfAbsent { kCreate, kBeEmpty };

  // Waits for the store, and learns the cluster's id.
  ClusterStore(std::string_view address, IfAbsent if_absent, Seconds request_timeout,
               const Credentials& credentials, Waiter& waiter);

  Store& keys() const { return *keys_; }
  const std::string& address() const { return address_; }

  // Asks whether the store is still the one that it was. Waits while a restored one is brought up
  // to date, and throws StoreWiped if the cluster's keys are lost.
  void Check(Waiter& waiter) const;
  // Whether that is known to be so.
  bool wiped() const { return !detector_->failure().empty(); }
  [[noreturn]] void FailAsWiped() const { throw StoreWiped(detector_->failure()); }
  // How often etcd has been restored from a snapshot, and brought up to date.
  uint32_t restores() const { return detector_->space().restores(); }
  std::optional<WriteRefusal> last_refusal() const { return root_->last_refusal(); }

  // Null for an embedded store, which has no snapshots. It must not outlive this.
  std::unique_ptr<KeyBackup> StartBackup() const;

 private:
  std::string address_;
  bool is_etcd_;
  std::unique_ptr<StoreClient> root_;
  std::unique_ptr<RestoreDetector> detector_;
  std::unique_ptr<Store> keys_;
};

// Writes the key unless it is there, and returns it either way.
Entry PutIfAbsent(Store& store, const std::string& key, const std::string& value, Waiter& waiter);

}  // namespace gradwell
