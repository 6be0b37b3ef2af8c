#pragma once

#include <string_view>

#include "net/credentials.h"
#include "net/http.h"

namespace gradwell {

struct AgentRequest {
  std::string_view method;
  std::string target;
  std::string_view body;
  Seconds timeout{30};
};

// One attempt. Throws Disconnected if another may succeed, and PermissionDenied if the agent does
// not trust this process.
HttpResponse AskAgent(const Address& agent, const AgentRequest& request,
                      const Credentials& credentials, Waiter& waiter);

// The message of a response that is a failure.
std::string FailureIn(const HttpResponse& response);

}  // namespace gradwell
