#include "http/request_reader.h"

#include "base/parse.h"
#include "http/incoming.h"

namespace gradwell {

struct HttpRequestReader::Partial : Incoming<true> {};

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

}  // namespace gradwell
