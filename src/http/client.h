#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "http/message.h"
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

  // Returns the status, once the response's headers have come.
  unsigned Send(std::string_view method, std::string_view target, HttpHeaders headers,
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
  Token token_;
  std::unique_ptr<Response> response_;
};

}  // namespace gradwell
