#include "http/client.h"

#include <utility>

#include "http/incoming.h"

namespace gradwell {

struct HttpClient::Response : Incoming<false> {};

HttpClient::HttpClient(const Address& address, Waiter& waiter, const Waiter::Subject& subject,
                       const TlsContext* tls, const Token& token)
    : HttpClient(address, ConnectToDaemon(address, token, tls, waiter, subject)) {}

HttpClient::HttpClient(const Address& address, DaemonConnection connection)
    : host_(address.ToString()),
      socket_(std::move(connection.socket)),
      token_(std::move(connection.token)),
      response_(std::make_unique<Response>()) {}

HttpClient::~HttpClient() = default;

unsigned HttpClient::Send(std::string_view method, std::string_view target, HttpHeaders headers,
                          std::string_view body, Waiter& waiter, const Waiter::Subject& subject) {
  response_->Restart();
  headers.emplace_back("Host", host_);
  if (!token_.empty()) headers.emplace_back("Authorization", "Bearer " + token_.text());
  const std::string head = RequestHead(method, target, headers, body.size());
  wire::Pieces unsent;
  unsent.Add(AsBytes(head));
  unsent.Add(AsBytes(body));
  // A refusal may come before the body has gone, and ends the connection.
  while (!response_->parser->is_header_done() && !socket_.Send(unsent)) {
    if (!response_->Advance(socket_)) waiter.Poll(socket_.fd(), POLLIN | POLLOUT, subject);
  }

  while (!response_->parser->is_header_done()) ReadMore(waiter, subject);

  return response_->parser->get().result_int();
}

std::string HttpClient::ReadBody(Waiter& waiter, const Waiter::Subject& subject) {
  while (!response_->parser->is_done()) ReadMore(waiter, subject);
  return std::exchange(response_->body(), {});
}

std::string HttpClient::ReadLine(Waiter& waiter, const Waiter::Subject& subject) {
  std::string& body = response_->body();
  size_t end = body.find('\n');
  while (end == std::string::npos) {
    if (response_->parser->is_done()) throw Disconnected("the response has ended");
    const size_t searched = body.size();
    ReadMore(waiter, subject);
    end = body.find('\n', searched);
  }
  std::string line = body.substr(0, end);
  body.erase(0, end + 1);
  return line;
}

bool HttpClient::CanBeReused() {
  pollfd closed = {socket_.fd(), POLLIN, 0};
  return response_->parser && response_->parser->is_done() && response_->parser->keep_alive() &&
         poll(&closed, 1, 0) == 0;
}

void HttpClient::ReadMore(Waiter& waiter, const Waiter::Subject& subject) {
  if (!response_->Advance(socket_)) waiter.Poll(socket_.fd(), POLLIN, subject);
  if (!response_->parser->is_header_done()) return;
  // A stream has no total length, so this limits what is held at once.
  if (response_->IsLargerThan(kMaxHttpBodyBytes)) {
    Fail<wire::ProtocolError>("its response is larger than {} MiB", kMaxHttpBodyBytes / kMiB);
  }
}

}  // namespace gradwell
