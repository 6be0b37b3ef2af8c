// HTTP/1.1 over a Socket. Beast does the parsing, and is kept out of this header.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "net/token_proof.h"

namespace gradwell {

constexpr size_t kMaxHttpBodyBytes = 256 * kMiB;

// One connection, which carries one request at a time. Its methods throw Disconnected, the waiter's
// Timeout, or wire::ProtocolError if the peer does not speak HTTP.
class HttpClient {
 public:
  // Every request carries the token, if ConnectToDaemon() finds that it may.
  HttpClient(const Address& address, Waiter& waiter, const Waiter::Subject& subject,
             const TlsContext* tls = nullptr, const Token& token = {});
  ~HttpClient();

  // `headers` are whole lines. Returns the status, once the response's headers have come.
  unsigned Send(std::string_view method, std::string_view target, std::string_view headers,
                std::string_view body, Waiter& waiter, const Waiter::Subject& subject);
  std::string ReadBody(Waiter& waiter, const Waiter::Subject& subject);
  // The next line of a body that is still being written. Its end counts as a disconnection.
  std::string ReadLine(Waiter& waiter, const Waiter::Subject& subject);

  // Whether the last response is read whole, and the peer has not closed the connection since.
  bool CanBeReused();

 private:
  struct Response;

  HttpClient(const Address& address, DaemonConnection connection);
  void ReadMore(Waiter& waiter, const Waiter::Subject& subject);

  std::string host_;
  Socket socket_;
  std::string authorization_;  // A header line, or nothing.
  std::unique_ptr<Response> response_;
};

struct HttpRequest {
  std::string method;
  std::string path;
  std::string query;                           // What follows the path's "?".
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string body;
  bool keep_alive = true;
  bool is_trusted = false;  // It has shown the token, or none is asked for.

  // Both are empty if there is none.
  std::string header(const std::string& name) const;
  std::string parameter(std::string_view name) const;
};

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

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::string headers;  // Further ones, as whole lines.

  // {"error": MESSAGE}.
  static HttpResponse Failure(unsigned status, std::string_view message);
  // The status line and the headers.
  std::string Head() const;
};

// A response that has no end, and one line of its body.
std::string JsonStreamStart();
std::string JsonStreamLine(std::string_view line);

}  // namespace gradwell
