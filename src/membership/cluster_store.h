#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "store/connect.h"

namespace gradwell {

// The store no longer holds the cluster that this process joined.
class StoreWiped : public DataLoss {
 public:
  using DataLoss::DataLoss;
};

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

  // Whether the store still has the id that it had.
  bool IsIntact(Waiter& waiter) const;
  [[noreturn]] void FailAsWiped() const;

 private:
  std::string address_;
  std::unique_ptr<Store> root_;
  std::string id_;
  std::unique_ptr<Store> keys_;
};

// Writes the key unless it is there, and returns it either way.
Entry PutIfAbsent(Store& store, const std::string& key, const std::string& value, Waiter& waiter);

}  // namespace gradwell
