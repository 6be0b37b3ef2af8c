#include "agent/job_client.h"

#include <algorithm>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/json_library.h"
#include "membership/signature.h"
#include "records/keys.h"

namespace gradwell {
namespace {

Json ResultOf(const HttpResponse& response) {
  if (response.status >= 500) throw Error(FailureIn(response));
  if (response.status >= 300) throw InvalidArgument(FailureIn(response));
  if (!Json::accept(response.body)) throw Error("what answered is not an agent");
  return Json::parse(response.body);
}

}  // namespace

JobClient::JobClient(std::string cluster, const std::string& url, Credentials credentials,
                     Seconds timeout)
    : cluster_(url.empty() ? std::move(cluster) : ""),
      credentials_(std::move(credentials)),
      timeout_(timeout) {
  if (url.empty()) return;
  const size_t scheme = url.find("://");
  std::string_view rest =
      std::string_view(url).substr(scheme == std::string::npos ? 0 : scheme + 3);
  if (rest.ends_with('/')) rest.remove_suffix(1);
  agents_ = {Address::Parse(rest)};
  if (scheme != std::string::npos && !url.starts_with(credentials_.tls ? "https://" : "http://")) {
    Fail(
        "an agent's address starts with https:// if --tls-ca is given, and otherwise with http://");
  }
}

Json JobClient::Call(const DaemonRequest& request) { return ResultOf(Send(request)); }

std::optional<Json> JobClient::CallIfThere(const DaemonRequest& request) {
  const HttpResponse response = Send(request);
  if (response.status == 404) return std::nullopt;
  return ResultOf(response);
}

HttpResponse JobClient::Send(const DaemonRequest& request) {
  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter(timeout_, check_interrupt);
  Waiter transfer(std::nullopt, check_interrupt);
  std::string trouble = fmt::format("an agent of {} (start `gradwell agent`)", cluster_);
  for (;; waiter.BackOff([&] { return trouble; })) {
    try {
      if (!knows_others_) Discover(waiter);
      if (agents_.empty()) continue;
      return AskDaemon(agents_.front(), request, credentials_, transfer);
    } catch (const Disconnected& error) {
      trouble = fmt::format("the agent at {}: {}", agents_.front().ToString(), error.what());
      std::rotate(agents_.begin(), agents_.begin() + 1, agents_.end());
      knows_others_ = false;
    }
  }
}

// Those that are known keep their order, so that each gets its turn.
void JobClient::Discover(Waiter& waiter) {
  std::vector<Address> found;
  if (cluster_.empty()) {
    for (const Json& agent :
         ResultOf(AskDaemon(agents_.front(), {"GET", "/api/agents"}, credentials_, waiter)))
      found.push_back(Address::Parse(agent.at("address").get<std::string>()));
  } else {
    const ClusterStore store(cluster_, ClusterStore::IfAbsent::kBeEmpty, kDefaultStoreTimeout,
                             credentials_, waiter);
    const Listing listing = store.keys().List(keys::kAgents, waiter);
    for (const Entry& entry : listing.entries) {
      const auto agent = Decode<Member>(entry);
      if (!IsSignedBy(agent, credentials_.token)) continue;
      if (agent.http.starts_with("https") && !credentials_.tls)
        Fail<PermissionDenied>("the agents of {} use TLS (give --tls-ca)", cluster_);
      found.push_back(Address::Parse(agent.address));
    }
    if (found.empty() && !listing.entries.empty()) {
      if (credentials_.token.is_default())
        throw PermissionDenied(credentials_.token.DescribeMismatch());
      Fail<PermissionDenied>("the token is {} (set {}, or give --token-file)",
                             credentials_.token.empty() ? "missing" : "not the agents'",
                             variables::kToken);
    }
  }
  for (const Address& agent : found) {
    if (std::find(agents_.begin(), agents_.end(), agent) == agents_.end()) agents_.push_back(agent);
  }
  knows_others_ = !agents_.empty();
}

}  // namespace gradwell
