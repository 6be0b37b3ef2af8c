#include "monitor/masters_word.h"

#include "base/fail.h"
#include "membership/signature.h"

namespace gradwell {

HttpResponse AskMaster(const Member& master, const std::string& target,
                       const Credentials& credentials, Waiter& waiter) {
  constexpr Seconds kPatience{1};
  const bool wants_none = master.signature.empty() && credentials.token.is_default();
  if (!wants_none && !IsSignedBy(master, credentials.token))
    Fail<PermissionDenied>("the master has another token (set {})", variables::kToken);
  const Address address = Address::Parse(master.http.substr(master.http.rfind('/') + 1));
  Waiter attempt = waiter.Attempt(kPatience);
  return AskDaemon(address, {"GET", target, {}, kPatience}, credentials, attempt);
}

MastersWord AskActivity(const ClusterStatus& status, const Credentials& credentials,
                        Waiter& waiter) {
  if (!status.master || status.master->http.empty()) return {};
  const auto trouble = [&](std::string_view what, std::string_view why) {
    return MastersWord{{}, fmt::format("the master at {} {}: {}", status.master->http, what, why)};
  };
  try {
    // One that has just been elected needs a moment to start leading.
    constexpr Seconds kLongestStart{1};
    for (const Clock::time_point start = Clock::now();;) {
      const HttpResponse response = AskMaster(*status.master, kActivityPath, credentials, waiter);
      Json activity = Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
      if (response.status == 200 && activity.contains("warnings")) return {std::move(activity)};
      if (Since(start) > kLongestStart)
        return trouble("is elected, but is not leading", FailureIn(response));
      waiter.BackOff([] { return "it to start leading"; });
    }
  } catch (const Disconnected& error) {
    return trouble("cannot be reached", error.what());
  } catch (const PermissionDenied& error) {
    return {{}, error.what()};
  } catch (const Error& error) {
    return trouble("does not say how training goes", error.what());
  }
}

}  // namespace gradwell
