#include "net/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/fail.h"
#include "base/parse.h"

namespace gradwell {

Address Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::optional<uint16_t> port =
      ParseWhole<uint16_t>(colon == std::string_view::npos ? "" : text.substr(colon + 1));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);

  in6_addr parsed{};
  const bool is_ipv6 = bracketed || inet_pton(AF_INET6, std::string(host).c_str(), &parsed) == 1;
  const bool bad_host =
      host.empty() || host.find_first_of(is_ipv6 ? " /" : " /:") != std::string_view::npos;
  if (bad_host || !port) {
    Fail("{} is not an address: write HOST:PORT, with a port up to 65535", Quoted(text));
  }
  return {std::string(host), *port};
}

std::vector<Address> Address::ParseList(std::string_view text) {
  std::vector<Address> list;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    const Address address = Parse(text.substr(start, end - start));
    if (address.port == 0)
      Fail("the cluster address needs the port that {} is using", address.host);
    if (std::find(list.begin(), list.end(), address) != list.end()) {
      Fail("the cluster address lists {} twice", address.ToString());
    }
    list.push_back(address);
    start = end + 1;
  }
  return list;
}

std::string Address::ToString() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

bool IsLoopback(const std::string& host) {
  in_addr parsed{};
  return host == "::1" ||
         (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &parsed) == 1);
}

bool IsWildcard(std::string_view host) { return host == "0.0.0.0" || host == "::"; }

}  // namespace gradwell
