// HTTP/1.1 over a Socket. Beast does the parsing, and is kept out of this header.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "net/socket.h"

namespace gradwell {

constexpr size_t kMaxHttpBodyBytes = 256 * kMiB;

// One connection, which carries one request at a time. Its methods throw Disconnected, the waiter's
// Timeout, or wire::ProtocolError if the peer does not speak HTTP.
class HttpClient {
 public:
  HttpClient(const Address& address, Waiter& waiter, const Waiter::Subject& subject);
  ~HttpClient();

  // `headers` are whole lines. Returns the status, once the response's headers have come.
  unsigned PostJson(std::string_view path, std::string_view headers, std::string_view body,
                    Waiter& waiter, const Waiter::Subject& subject);
  std::string ReadBody(Waiter& waiter, const Waiter::Subject& subject);
  // The next line of a body that is still being written. Its end counts as a disconnection.
  std::string ReadLine(Waiter& waiter, const Waiter::Subject& subject);

  // Whether the last response is read whole, and the peer has not closed the connection since.
  bool CanBeReused();

 private:
  struct Response;

  void ReadMore(Waiter& waiter, const Waiter::Subject& subject);

  std::string host_;
  Socket socket_;
  std::unique_ptr<Response> response_;
};

struct HttpRequest {
  std::string method;
  std::string path;
  std::string body;
};

// Collects the requests of one connection.
class HttpRequestReader {
 public:
  explicit HttpRequestReader(size_t max_body_bytes);
  ~HttpRequestReader();

  // Returns nothing if the rest has not arrived. Throws Disconnected or wire::ProtocolError.
  std::optional<HttpRequest> Read(Socket& socket);

 private:
  struct Partial;

  size_t max_body_bytes_;
  std::unique_ptr<Partial> partial_;
};

std::string JsonResponse(unsigned status, std::string_view body);
// A response that has no end, and one line of its body.
std::string JsonStreamStart();
std::string JsonStreamLine(std::string_view line);

}  // namespace gradwell
