#pragma once

#include <functional>

#include "membership/membership.h"
#include "server/server.h"

namespace gradwell {

// Claims the lowest free index of the cluster and serves it. With none free it waits as a spare, as
// it does again if another server takes its index. The options' shard count and place are the
// cluster's to give. Ends only by throwing: what `check_interrupt` throws, or StoreWiped.
[[noreturn]] void RunRegisteredServer(Membership& membership, Listener& listener,
                                      ServerOptions options,
                                      const std::function<void()>& check_interrupt);

}  // namespace gradwell
