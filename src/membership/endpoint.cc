#include "membership/endpoint.h"

#include "base/fail.h"
#include "base/log.h"
#include "store/connect.h"

namespace gradwell {
namespace {

Listener Listen(const EndpointOptions& options, std::string_view cluster, Waiter& waiter) {
  if (options.listen) return Listener(*options.listen);
  if (options.advertise) {
    try {
      return Listener({*options.advertise, 0});
    } catch (const Error& error) {
      Log(LogLevel::kDebug, "the advertised host is not one of this machine's: {}", error.what());
    }
  }
  return Listener({HostToward(cluster, waiter), 0});
}

Listener ListenPreferably(const Address& preferred) {
  try {
    return Listener(preferred);
  } catch (const Error& error) {
    Log(LogLevel::kDebug, "taking another port: {}", error.what());
    return Listener({preferred.host, 0});
  }
}

}  // namespace

// A route that leaves the machine is preferred, since one of the members may be on it.
std::string HostToward(std::string_view cluster, Waiter& waiter) {
  if (cluster.empty()) return "127.0.0.1";
  const StoreAddress store = StoreAddress::Parse(cluster);
  const Waiter::Subject subject = [&] {
    return fmt::format("a route to the store at {}", store.endpoints[0].ToString());
  };
  for (Waiter outspoken = waiter.Outspoken();; outspoken.BackOff(subject)) {
    std::optional<std::string> loopback;
    for (const Address& member : store.endpoints) {
      const std::optional<std::string> host = LocalHostToward(member);
      if (!host) continue;
      if (!IsLoopback(*host)) return *host;
      loopback = host;
    }
    if (loopback) return *loopback;
  }
}

Port OpenPort(const EndpointOptions& options, std::string_view cluster, Waiter& waiter) {
  Listener listener = Listen(options, cluster, waiter);
  Address advertised = listener.address();
  if (options.advertise) {
    advertised.host = *options.advertise;
  } else if (listener.is_wildcard() && !cluster.empty()) {
    advertised.host = HostToward(cluster, waiter);
  }
  return {std::move(listener), std::move(advertised)};
}

std::unique_ptr<HttpServer> ServeHttp(Listener listener, const EndpointOptions& options,
                                      Credentials credentials) {
  if (options.advertise) credentials.hosts.push_back(*options.advertise);
  return std::make_unique<HttpServer>(std::move(listener), std::move(credentials),
                                      "it has not joined its cluster yet");
}

Member Endpoint::Self(const char* role) const {
  Member self = Member::Self(role, frames.advertised.ToString());
  self.http = url;
  return self;
}

Endpoint OpenEndpoint(const EndpointOptions& options, std::string_view cluster,
                      const Credentials& credentials, Waiter& waiter) {
  // First if it can be, so that probes are answered while the store's name does not resolve.
  std::unique_ptr<HttpServer> http;
  if (options.http) http = ServeHttp(Listener(*options.http), options, credentials);
  Port frames = OpenPort(options, cluster, waiter);
  credentials.CheckListener(frames.listener);
  if (!http) {
    http =
        ServeHttp(ListenPreferably({frames.listener.address().host, options.preferred_http_port}),
                  options, credentials);
  }
  Address told = http->listener().address();
  if (!options.http || http->listener().is_wildcard()) told.host = frames.advertised.host;
  return {std::move(frames), std::move(http), credentials.UrlOf(told)};
}

}  // namespace gradwell
