#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "store/connect.h"

namespace gradwell {
namespace {

constexpr std::string_view kEmbedded = "gradwell://";
constexpr std::string_view kEtcd = "etcd://";

}  // namespace

bool StoreAddress::HasScheme(std::string_view address) {
  return address.starts_with(kEmbedded) || address.starts_with(kEtcd);
}

StoreAddress StoreAddress::Parse(std::string_view address) {
  if (address.starts_with(kEmbedded)) {
    StoreAddress parsed = {Address::ParseList(address.substr(kEmbedded.size())), "/"};
    if (parsed.endpoints.size() > 1) Fail("{}: an embedded store has one address", Quoted(address));
    return parsed;
  }
  if (!address.starts_with(kEtcd)) {
    Fail("{} is not a store's address: write etcd://HOST:PORT/NAME or gradwell://HOST:PORT",
         Quoted(address));
  }
  const std::string_view rest = address.substr(kEtcd.size());
  const size_t slash = rest.find('/');
  const std::string_view name = slash == std::string_view::npos ? "" : rest.substr(slash + 1);
  // With a slash in it, one cluster's keys could lie under another's.
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || !std::all_of(name.begin(), name.end(), is_allowed)) {
    Fail("{} must end in /NAME, a cluster's name of letters, digits, '-', '_' and '.'",
         Quoted(address));
  }
  return {Address::ParseList(rest.substr(0, slash)), fmt::format("/gradwell/{}/", name)};
}

}  // namespace gradwell
