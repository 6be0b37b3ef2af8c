#include "monitor/masters_word.h"

#include "base/fail.h"
#include "base/log.h"

namespace gradwell {

HttpResponse AskMaster(const Member& master, const std::string& target,
                       const Credentials& credentials, Waiter& waiter) {
  constexpr Seconds kPatience{1};
  const bool wants_none = master.signature.empty() && credentials.token.is_default();
  if (!wants_none && !master.IsSignedBy(credentials.token))
    Fail<PermissionDenied>("the master has another token (set {})", variables::kToken);
  const Address address = Address::Parse(master.http.substr(master.http.rfind('/') + 1));
  Waiter attempt = waiter.Attempt(kPatience);
  return AskDaemon(address, {"GET", target, {}, kPatience}, credentials, attempt);
}

MastersWord AskActivity(const ClusterStatus& status, const Credentials& credentials,
                        Waiter& waiter) {
  if (!status.master || status.master->http.empty()) return {};
  try {
    const HttpResponse response = AskMaster(*status.master, kActivityPath, credentials, waiter);
    Json activity = Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
    if (response.status == 200 && activity.contains("warnings")) return {std::move(activity)};
  } catch (const Disconnected& error) {
    return {
        {},
        fmt::format("the master at {} cannot be reached: {}", status.master->http, error.what())};
  } catch (const PermissionDenied& error) {
    return {{}, error.what()};
  } catch (const Error& error) {
    Log(LogLevel::kDebug, "the master does not say how training goes: {}", error.what());
  }
  return {};
}

}  // namespace gradwell
