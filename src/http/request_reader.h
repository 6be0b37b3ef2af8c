#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gradwell/error.h"
#include "http/message.h"
#include "net/socket.h"

namespace gradwell {

// A request's body is larger than its route allows.
class BodyTooLarge : public Error {
 public:
  using Error::Error;
};

// Collects the requests of one connection. Both steps return nothing until the rest has arrived,
// and throw Disconnected or wire::ProtocolError.
class HttpRequestReader {
 public:
  HttpRequestReader();
  ~HttpRequestReader();

  // All but the body, so that nothing is kept for a request that is to be refused.
  std::optional<HttpRequest> ReadHead(Socket& socket);
  // Also throws BodyTooLarge.
  std::optional<std::string> ReadBody(Socket& socket, size_t max_bytes);

 private:
  struct Partial;

  std::unique_ptr<Partial> partial_;
};

}  // namespace gradwell
