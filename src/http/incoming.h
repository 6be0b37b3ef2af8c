// Includes Beast, which is slow to compile: keep this out of other headers.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/fail.h"
#include "net/socket.h"
#include "wire/frame.h"

namespace gradwell {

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

}  // namespace gradwell
