#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "store/connect.h"

namespace gradwell {
namespace {

constexpr std::string_view kEmbedded = "gradwell://";
constexpr std::string_view kEtcd = "etcd://";
constexpr std::string_view kEtcdWithTls = "etcds://";
constexpr std::string_view kJobs = "/jobs/";
constexpr size_t kRunDigits = 16;

}  // namespace

bool StoreAddress::HasScheme(std::string_view address) {
  return address.starts_with(kEmbedded) || address.starts_with(kEtcd) ||
         address.starts_with(kEtcdWithTls);
}

std::string StoreAddress::OfEmbedded(const Address& address) {
  return std::string(kEmbedded) + address.ToString();
}

std::string JobClusterAddress(std::string_view agents, uint64_t run) {
  return fmt::format("{}{}{:0{}x}", agents, kJobs, run, kRunDigits);
}

std::string_view AgentsClusterAddress(std::string_view address) {
  const size_t jobs = address.rfind(kJobs);
  const size_t run = jobs + kJobs.size();
  const bool is_job = jobs != std::string_view::npos && address.size() == run + kRunDigits &&
                      address.find_first_not_of("0123456789abcdef", run) == std::string_view::npos;
  return is_job ? address.substr(0, jobs) : address;
}

StoreAddress StoreAddress::Parse(std::string_view address) {
  if (!HasScheme(address)) {
    Fail("{} is not a store's address: write etcd://HOST:PORT/NAME or gradwell://HOST:PORT",
         Quoted(address));
  }
  if (const std::string_view agents = AgentsClusterAddress(address); agents != address) {
    StoreAddress parsed = Parse(agents);
    parsed.root += fmt::format("{}/", address.substr(agents.size() + 1));
    return parsed;
  }
  const std::string_view rest = address.substr(address.find("//") + 2);
  if (address.starts_with(kEmbedded)) {
    StoreAddress parsed = {Address::ParseList(rest), "/", Kind::kEmbedded};
    if (parsed.endpoints.size() > 1) Fail("{}: an embedded store has one address", Quoted(address));
    return parsed;
  }
  if (rest.find('@') != std::string_view::npos)
    Fail("an address holds no password: give --etcd-user and --etcd-password-file");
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
  return {Address::ParseList(rest.substr(0, slash)), fmt::format("/gradwell/{}/", name),
          address.starts_with(kEtcd) ? Kind::kEtcd : Kind::kEtcdWithTls};
}

}  // namespace gradwell
