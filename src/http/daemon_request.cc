#include "http/daemon_request.h"

#include "base/fail.h"
#include "base/json_library.h"

namespace gradwell {

HttpResponse AskDaemon(const Address& daemon, const DaemonRequest& request,
                       const Credentials& credentials, Waiter& waiter) {
  constexpr Seconds kConnectTimeout{2};
  const Waiter::Subject subject = [] { return "an answer"; };
  HttpResponse response;
  try {
    Waiter attempt = waiter.Attempt(kConnectTimeout);
    HttpClient http(daemon, attempt, subject, credentials.tls.get(), credentials.token);
    attempt = waiter.Attempt(request.timeout);
    response.status = http.Send(request.method, request.target, {}, request.body, attempt, subject);
    response.body = http.ReadBody(attempt, subject);
  } catch (const Timeout&) {
    throw Disconnected("it does not answer");
  }
  if (response.status == 401 || response.status == 403)
    Fail<PermissionDenied>("{} refused: {}", daemon.ToString(), FailureIn(response));
  if (response.status == 503) throw Disconnected(FailureIn(response));
  return response;
}

std::string FailureIn(const HttpResponse& response) {
  const auto json = nlohmann::json::parse(response.body, nullptr, /*allow_exceptions=*/false);
  if (json.contains("error") && json.at("error").is_string()) return json.at("error");
  return fmt::format("HTTP status {}", response.status);
}

}  // namespace gradwell
