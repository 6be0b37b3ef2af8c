#include "net/http.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "base/json_library.h"
#include "base/parse.h"
#include "wire/frame.h"

namespace gradwell {
namespace {

namespace http = boost::beast::http;

// A parser, and the bytes that it has not taken yet. Beast stops after the headers, so a declared
// length is checked before any memory is reserved for it.
template <bool kIsRequest>
struct Incoming {
  void Restart() {
    parser.emplace();
    parser->body_limit(UINT64_MAX);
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
  bool IsLargerThan(uint64_t bytes) {
    return std::max<uint64_t>(parser->content_length().value_or(0), body().size()) > bytes;
  }

  std::optional<http::parser<kIsRequest, http::string_body>> parser;
  std::string unparsed;
};

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

std::string BearerHeader(const Token& token) {
  return token.empty() ? "" : fmt::format("Authorization: Bearer {}\r\n", token.text());
}

}  // namespace

struct HttpClient::Response : Incoming<false> {};
struct HttpRequestReader::Partial : Incoming<true> {};

HttpClient::HttpClient(const Address& address, Waiter& waiter, const Waiter::Subject& subject,
                       const TlsContext* tls, const Token& token)
    : HttpClient(address, ConnectToDaemon(address, token, tls, waiter, subject)) {}

HttpClient::HttpClient(const Address& address, DaemonConnection connection)
    : host_(address.ToString()),
      socket_(std::move(connection.socket)),
      authorization_(BearerHeader(connection.token)),
      response_(std::make_unique<Response>()) {}

HttpClient::~HttpClient() = default;

unsigned HttpClient::Send(std::string_view method, std::string_view target,
                          std::string_view headers, std::string_view body, Waiter& waiter,
                          const Waiter::Subject& subject) {
  response_->Restart();
  const std::string head =
      fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\nContent-Length: {}\r\n{}{}\r\n", method, target,
                  host_, body.size(), authorization_, headers);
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

std::string HttpRequest::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::string HttpRequest::parameter(std::string_view name) const {
  const std::string all = "&" + query + "&";
  const std::string start = fmt::format("&{}=", name);
  const size_t found = all.find(start);
  if (found == std::string::npos) return {};
  const size_t first = found + start.size();
  return PercentDecoded(all.substr(first, all.find('&', first) - first));
}

HttpRequestReader::HttpRequestReader() : partial_(std::make_unique<Partial>()) {
  partial_->Restart();
}

HttpRequestReader::~HttpRequestReader() = default;

std::optional<HttpRequest> HttpRequestReader::ReadHead(Socket& socket) {
  while (!partial_->parser->is_header_done()) {
    if (!partial_->Advance(socket)) return std::nullopt;
  }
  const auto& head = partial_->parser->get();
  const std::string target(head.target());
  const size_t mark = target.find('?');
  HttpRequest request = {std::string(head.method_string()), target.substr(0, mark),
                         mark == std::string::npos ? "" : target.substr(mark + 1)};
  request.keep_alive = head.keep_alive() && head.version() > 10;
  for (const auto& field : head) {
    std::string& value = request.headers[LowerCase(std::string(field.name_string()))];
    // One that is repeated then matches nothing that is checked for.
    value += (value.empty() ? "" : ", ") + std::string(field.value());
  }
  return request;
}

std::optional<std::string> HttpRequestReader::ReadBody(Socket& socket, size_t max_bytes) {
  for (;;) {
    if (partial_->IsLargerThan(max_bytes) || partial_->unparsed.size() > kMiB)
      Fail<BodyTooLarge>("the request is larger than the limit of {} bytes", max_bytes);
    if (partial_->parser->is_done()) break;
    if (!partial_->Advance(socket)) return std::nullopt;
  }
  std::string body = std::move(partial_->body());
  partial_->Restart();
  return body;
}

HttpResponse HttpResponse::Failure(unsigned status, std::string_view message) {
  return {status, Dump({{"error", message}})};
}

std::string HttpResponse::Head() const {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nX-Content-Type-Options: "
      "nosniff\r\n{}{}\r\n",
      status, std::string(http::obsolete_reason(http::int_to_status(status))), content_type,
      body.size(), headers, status == 401 ? "WWW-Authenticate: Bearer\r\n" : "");
}

std::string JsonStreamStart() {
  return "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n";
}

std::string JsonStreamLine(std::string_view line) {
  return fmt::format("{:x}\r\n{}\n\r\n", line.size() + 1, line);
}

}  // namespace gradwell
