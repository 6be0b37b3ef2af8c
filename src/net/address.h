#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gradwell {

struct Address {
  std::string host;
  uint16_t port = 0;

  // Takes "host:port". An IPv6 address needs no brackets, since the port is never left out, so
  // "$IP:7000" is right for either family. Throws InvalidArgument.
  static Address Parse(std::string_view text);
  // Takes distinct addresses to connect to, separated by commas.
  static std::vector<Address> ParseList(std::string_view text);
  std::string ToString() const;

  bool operator==(const Address&) const = default;
};

// Both take an address in digits, and are false for a name.
bool IsLoopback(const std::string& host);
bool IsWildcard(std::string_view host);

}  // namespace gradwell
