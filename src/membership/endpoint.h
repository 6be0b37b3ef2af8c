// Where daemons listen.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "http/server.h"
#include "records/records.h"

namespace gradwell {

struct EndpointOptions {
  std::optional<Address> listen;
  std::optional<std::string> advertise;  // A host.
  std::optional<Address> http;           // By default, beside the other port.
  uint16_t preferred_http_port = 0;      // For that default, if it is free.
};

// A port, and the address at which others are told to reach it.
struct Port {
  Listener listener;
  Address advertised;
};

// This machine's address on the route to the store, which the cluster's other members can be
// expected to reach; the host's own name often resolves to one that they cannot. Waits while there
// is no route. Loopback if `cluster` is empty.
std::string HostToward(std::string_view cluster, Waiter& waiter);

// That address stands for whatever the options leave open. It takes no notice of `http`.
Port OpenPort(const EndpointOptions& options, std::string_view cluster, Waiter& waiter);

// The port's server, which is not ready until something is attached.
std::unique_ptr<HttpServer> ServeHttp(Listener listener, const EndpointOptions& options,
                                      Credentials credentials);

// The two ports of a server or a master.
struct Endpoint {
  Port frames;
  std::unique_ptr<HttpServer> http;
  std::string url;

  // This process, listening there.
  Member Self(const char* role) const;
};

// Throws InvalidArgument if the credentials do not allow listening there.
Endpoint OpenEndpoint(const EndpointOptions& options, std::string_view cluster,
                      const Credentials& credentials, Waiter& waiter);

}  // namespace gradwell
