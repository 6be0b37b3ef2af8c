#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "net/address.h"
#include "store/store.h"

namespace gradwell {

// Where a cluster's keys are.
struct StoreAddress {
  std::vector<Address> endpoints;
  std::string root;  // Before every key, so that clusters can share an etcd.

  // Takes "etcd://host:2379,host2:2379/NAME", or "gradwell://host:port" for an embedded store.
  // Throws InvalidArgument.
  static StoreAddress Parse(std::string_view address);
  static bool HasScheme(std::string_view address);
};

constexpr Seconds kDefaultStoreTimeout{3};

// Connects when first used. An endpoint that has not answered within `request_timeout` is left for
// the next. One that answers, but not as a store does, is an InvalidArgument that names it.
std::unique_ptr<Store> ConnectToStore(StoreAddress address,
                                      Seconds request_timeout = kDefaultStoreTimeout);

}  // namespace gradwell
