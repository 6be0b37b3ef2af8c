#include "net/http.h"

#include <algorithm>
#include <array>
#include <utility>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/fail.h"
#include "wire/frame.h"

namespace gradwell {
namespace {

namespace http = boost::beast::http;

// A parser, and the bytes that it has not taken yet. Beast stops after the headers, so a declared
// length is checked before any memory is reserved for it.
template <bool kIsRequest>
struct Incoming {
  void Restart(uint64_t max_body_bytes) {
    parser.emplace();
    parser->body_limit(max_body_bytes);
  }

  // Parses what it has or else what the socket has. Returns false if there was nothing new.
  bool Advance(Socket& socket) {
    if (Parse()) return true;
    std::array<std::byte, 16 * kKiB> chunk{};
    const size_t size = socket.ReceiveSome(chunk);
    unparsed.append(AsText(Bytes(chunk).first(size)));
    Parse();
    return size > 0;
  }

  bool Parse() {
    if (unparsed.empty()) return false;
    boost::beast::error_code error;
    const size_t used = parser->put(boost::asio::buffer(unparsed), error);
    if (error && error != http::error::need_more) {
      Fail<wire::ProtocolError>("it does not speak HTTP ({})", error.message());
    }
    unparsed.erase(0, used);
    return used > 0;
  }

  std::string& body() { return parser->get().body(); }

  std::optional<http::parser<kIsRequest, http::string_body>> parser;
  std::string unparsed;
};

}  // namespace

struct HttpClient::Response : Incoming<false> {};
struct HttpRequestReader::Partial : Incoming<true> {};

HttpClient::HttpClient(const Address& address, Waiter& waiter, const Waiter::Subject& subject)
    : host_(address.ToString()),
      socket_(Socket::Connect(address, waiter, subject)),
      response_(std::make_unique<Response>()) {}

HttpClient::~HttpClient() = default;

unsigned HttpClient::PostJson(std::string_view path, std::string_view headers,
                              std::string_view body, Waiter& waiter,
                              const Waiter::Subject& subject) {
  // A stream has no total length, so ReadMore() limits what is held at once instead.
  response_->Restart(UINT64_MAX);
  const std::string head = fmt::format(
      "POST {} HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\nContent-Length: "
      "{}\r\n{}\r\n",
      path, host_, body.size(), headers);
  wire::Pieces unsent;
  unsent.Add(AsBytes(head));
  unsent.Add(AsBytes(body));
  while (!socket_.Send(unsent)) waiter.Poll(socket_.fd(), POLLOUT, subject);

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
  const uint64_t declared = response_->parser->content_length().value_or(0);
  if (std::max<uint64_t>(declared, response_->body().size()) > kMaxHttpBodyBytes) {
    Fail<wire::ProtocolError>("its response is larger than {} MiB", kMaxHttpBodyBytes / kMiB);
  }
}

HttpRequestReader::HttpRequestReader(size_t max_body_bytes)
    : max_body_bytes_(max_body_bytes), partial_(std::make_unique<Partial>()) {
  partial_->Restart(max_body_bytes);
}

HttpRequestReader::~HttpRequestReader() = default;

std::optional<HttpRequest> HttpRequestReader::Read(Socket& socket) {
  while (!partial_->parser->is_done()) {
    if (!partial_->Advance(socket)) return std::nullopt;
  }
  auto message = partial_->parser->release();
  partial_->Restart(max_body_bytes_);
  return HttpRequest{std::string(message.method_string()), std::string(message.target()),
                     std::move(message.body())};
}

std::string JsonResponse(unsigned status, std::string_view body) {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{}", status,
      std::string(http::obsolete_reason(http::int_to_status(status))), body.size(), body);
}

std::string JsonStreamStart() {
  return "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n";
}

std::string JsonStreamLine(std::string_view line) {
  return fmt::format("{:x}\r\n{}\n\r\n", line.size() + 1, line);
}

}  // namespace gradwell
