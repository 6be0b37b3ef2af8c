#pragma once

#include <string>

#include "gradwell/client.h"
#include "launch/local_cluster.h"
#include "support/test_cluster.h"

namespace gradwell {

// An embedded store, with a real master and real servers.
class StoreCluster {
 public:
  explicit StoreCluster(const MasterOptions& master = {}, uint32_t servers = 2)
      : cluster_(GradwellExecutable(),
                 {.servers = servers, .masters = 1, .master = master, .max_restarts = 100}) {}

  const std::string& address() const { return cluster_.address(); }
  Client Connect() const { return Client::Connect(address(), {.timeout = kPatience}); }

  void PauseServer(uint32_t index) const {
    kill(cluster_.membership().roster()->server(index).value().pid, SIGSTOP);
  }

  void KillServerAndAwaitRepair(uint32_t index) {
    const Membership& membership = cluster_.membership();
    const Member victim = membership.roster()->server(index).value();
    kill(victim.pid, SIGKILL);
    const auto is_repaired = [&](const Roster& roster) {
      return roster.placement->Find(victim.incarnation) == nullptr && roster.Problems().empty();
    };
    Waiter waiter(kPatience, cluster_.supervise());
    membership.Await(is_repaired, waiter, [] { return "the repair"; });
  }

 private:
  LocalCluster cluster_;
};

}  // namespace gradwell
