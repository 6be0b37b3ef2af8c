#include "membership/agent_wait.h"

#include "base/fail.h"
#include "records/keys.h"

namespace gradwell {

AgentIdentity AwaitAgent(std::string_view cluster, uint64_t agent, const MembershipOptions& options,
                         Waiter& waiter) {
  const std::string_view address = AgentsClusterAddress(cluster);
  try {
    const ClusterStore store(address, ClusterStore::IfAbsent::kCreate, options.store_timeout,
                             options.credentials, waiter);
    Mirror mirror(store.keys(), keys::Agent(agent));
    while (mirror.entries().empty()) mirror.Update(waiter);
    return Decode<Member>(mirror.entries().begin()->second).AsAgent();
  } catch (const Timeout& error) {
    Fail<Timeout>("agent {:016x}, which started this process, has not registered in {}: {}", agent,
                  address, error.what());
  }
}

}  // namespace gradwell
