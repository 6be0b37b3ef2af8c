#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "calls/fixed_cluster.h"
#include "calls/session.h"
#include "gradwell/client.h"
#include "membership/membership.h"

namespace gradwell {

// Where a client's servers and store are, and how it appears there.
struct ClientSetup {
  std::vector<Address> fixed_servers;  // If there are none, the store lists them.
  std::string store;                   // May be empty, with fixed servers.
  const char* role = roles::kTrainer;
  PlanSizes sizes;

  // Takes any cluster address. Throws InvalidArgument.
  static ClientSetup For(std::string_view address);
};

// What a client's calls need: the way to the servers and the store, and what earlier calls have
// relied on. Thread-safe.
class ClusterConnection {
 public:
  ClusterConnection(const ClientSetup& setup, ClientOptions options, Waiter& waiter);

  const ClientOptions& options() const { return options_; }
  Cluster& cluster() { return *cluster_; }
  // Null unless the servers are fixed.
  FixedCluster* fixed_cluster() { return dynamic_cast<FixedCluster*>(cluster_.get()); }
  // Throws InvalidArgument, saying what needs it, if there is no store.
  Membership& membership(std::string_view needed_by = "this call");
  bool has_store() const { return membership_ != nullptr; }
  Ledger& ledger() { return ledger_; }
  RoundBook& rounds() { return rounds_; }

  // Whether this is a forked child's copy, which CheckProcess() refuses.
  bool forked() const;
  void CheckProcess() const;

  // Starts a call's clock.
  Waiter NewWaiter() const { return {options_.timeout, options_.check_interrupt}; }

  // There are as many sessions as there have ever been calls at once.
  std::unique_ptr<Session> TakeSession();
  void ReturnSession(std::unique_ptr<Session> session);

 private:
  const pid_t process_;
  const ClientOptions options_;
  const PlanSizes sizes_;
  const Credentials credentials_;
  const std::unique_ptr<Membership> membership_;
  const std::unique_ptr<Cluster> cluster_;
  Ledger ledger_;
  RoundBook rounds_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Session>> idle_sessions_;
};

}  // namespace gradwell
