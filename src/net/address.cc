#include "net/address.h"

#include <charconv>

#include "base/fail.h"

namespace gradwell {

Address Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view port = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);

  Address address = {std::string(host)};
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), address.port);
  const bool bad_host =
      host.empty() || host.find_first_of(bracketed ? " /" : " /:") != std::string_view::npos;
  if (bad_host || error != std::errc() || end != port.data() + port.size()) {
    Fail("{} is not an address: write HOST:PORT, with a port up to 65535", Quoted(text));
  }
  return address;
}

std::string Address::ToString() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

}  // namespace gradwell
