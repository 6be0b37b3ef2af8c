#include "membership/endpoint.h"

#include "base/fail.h"
#include "base/log.h"
#include "store/connect.h"

namespace gradwell {
namespace {

// A route that leaves the machine is preferred, since one of the members may be on it.
std::string HostToward(const StoreAddress& store, Waiter& waiter) {
  const Waiter::Subject subject = [&] {
    return fmt::format("a route to the store at {}", store.endpoints[0].ToString());
  };
  for (Waiter outspoken = waiter.Outspoken();; outspoken.BackOff(subject)) {
    std::optional<std::string> loopback;
    for (const Address& member : store.endpoints) {
      const std::optional<std::string> host = LocalHostToward(member);
      if (!host) continue;
      if (!host->starts_with("127.") && *host != "::1") return *host;
      loopback = host;
    }
    if (loopback) return *loopback;
  }
}

Listener Listen(const EndpointOptions& options, const StoreAddress& store, Waiter& waiter) {
  if (options.listen) return Listener(*options.listen);
  if (options.advertise) {
    try {
      return Listener({*options.advertise, 0});
    } catch (const Error& error) {
      Log(LogLevel::kDebug, "the advertised host is not one of this machine's: {}", error.what());
    }
  }
  return Listener({HostToward(store, waiter), 0});
}

}  // namespace

Endpoint OpenEndpoint(const EndpointOptions& options, std::string_view cluster, Waiter& waiter) {
  const StoreAddress store = StoreAddress::Parse(cluster);
  Listener listener = Listen(options, store, waiter);
  Address advertised = listener.address();
  if (options.advertise) {
    advertised.host = *options.advertise;
  } else if (listener.is_wildcard()) {
    advertised.host = HostToward(store, waiter);
  }
  return {std::move(listener), std::move(advertised)};
}

}  // namespace gradwell
