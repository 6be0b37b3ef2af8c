#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/environment.h"
#include "calls/fixed_cluster.h"
#include "calls/openings.h"
#include "calls/script_progress.h"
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
  std::string run = Variable(kRunVariable);
  std::vector<Address> replicas;  // Of a serve:// address, in place of servers and a store.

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
  // Whether it is to serving replicas.
  bool is_read_only() const { return is_read_only_; }
  Ledger& ledger() { return ledger_; }
  RoundBook& rounds() { return rounds_; }
  Openings& openings() { return openings_; }
  ScriptProgress& progress() { return progress_; }

  // The calls that have failed through no fault of their arguments.
  void CountOutage() { ++outages_; }
  uint64_t outages() const { return outages_; }

  // Whether this is a forked child's copy.
  bool forked() const;
  // Throws InvalidArgument if it is, or if the client is closed.
  void CheckProcess() const;
  // The first ends all waits, refuses new calls, and returns false if that was done before. The
  // second then leaves the cluster.
  bool BeginClosing() { return !is_closed_.exchange(true); }
  void Close();

  // Starts a call's clock.
  Waiter NewWaiter() const { return {options_.timeout, options_.check_interrupt}; }

  // There are as many sessions as there have ever been calls at once.
  std::unique_ptr<Session> TakeSession();
  void ReturnSession(std::unique_ptr<Session> session);

 private:
  ClientOptions EndingAtClose(ClientOptions options) const;
  void CheckIsOpen() const;

  const pid_t process_;
  std::atomic<bool> is_closed_ = false;
  std::atomic<uint64_t> outages_ = 0;
  const ClientOptions options_;
  const PlanSizes sizes_;
  const bool is_read_only_;
  const Credentials credentials_;
  const std::unique_ptr<Membership> membership_;
  const std::unique_ptr<Cluster> cluster_;
  Ledger ledger_;
  RoundBook rounds_;
  Openings openings_;
  ScriptProgress progress_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Session>> idle_sessions_;
};

}  // namespace gradwell
