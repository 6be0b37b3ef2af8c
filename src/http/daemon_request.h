// Asking a daemon something over HTTP.
#pragma once

#include <string_view>

#include "http/client.h"
#include "net/credentials.h"

namespace gradwell {

struct DaemonRequest {
  std::string_view method;
  std::string target;
  std::string_view body;
  Seconds timeout{30};
};

// One attempt. Throws Disconnected if another may succeed, and PermissionDenied if the daemon does
// not trust this process.
HttpResponse AskDaemon(const Address& daemon, const DaemonRequest& request,
                       const Credentials& credentials, Waiter& waiter);

// The message of a response that is a failure.
std::string FailureIn(const HttpResponse& response);

}  // namespace gradwell
