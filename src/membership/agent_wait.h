#pragma once

#include <string_view>

#include "membership/membership.h"

namespace gradwell {

constexpr Seconds kDefaultAgentTimeout{30};

// Watches the store until the agent that started this process has registered. `cluster` is this
// process's own. Throws a Timeout that names the agent.
AgentIdentity AwaitAgent(std::string_view cluster, uint64_t agent, const MembershipOptions& options,
                         Waiter& waiter);

}  // namespace gradwell
