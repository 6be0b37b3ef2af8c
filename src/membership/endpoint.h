#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "net/socket.h"

namespace gradwell {

struct EndpointOptions {
  std::optional<Address> listen;
  std::optional<std::string> advertise;  // A host.
};

// A daemon's port, and the address at which it tells others to reach it.
struct Endpoint {
  Listener listener;
  Address advertised;
};

// Whatever the options leave open is this machine's address on the route to the store, which the
// cluster's other members can be expected to reach; the host's own name often resolves to one that
// they cannot. Waits only if it needs that route and there is none yet.
Endpoint OpenEndpoint(const EndpointOptions& options, std::string_view cluster, Waiter& waiter);

}  // namespace gradwell
