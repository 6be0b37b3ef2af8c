#pragma once

#include <string>

#include "base/json.h"
#include "base/json_library.h"
#include "http/daemon_request.h"
#include "membership/status.h"

namespace gradwell {

constexpr const char* kActivityPath = "/api/activity";

// What the active master said of training.
struct MastersWord {
  Json activity;        // Null if it has not said.
  std::string trouble;  // Why not, if there is a master.
};

// Briefly, and only if the master has this process's token, which would otherwise go to whoever
// can write to the store. Throws Disconnected or PermissionDenied.
HttpResponse AskMaster(const Member& master, const std::string& target,
                       const Credentials& credentials, Waiter& waiter);

MastersWord AskActivity(const ClusterStatus& status, const Credentials& credentials,
                        Waiter& waiter);

}  // namespace gradwell
