// The flags that several commands share, for joining a cluster and for starting one.
#pragma once

#include <optional>
#include <string>

#include "cli/flags.h"
#include "launch/local_cluster.h"
#include "launch/slurm.h"
#include "membership/endpoint.h"

namespace gradwell {

// Adds --cluster and the security flags. The address is GRADWELL_CLUSTER's by default.
void AddClusterFlag(Flags& flags, std::string& address);
// Throws InvalidArgument unless the address is a store's.
void RequireStore(const std::string& address);
// After parsing. It starts no cluster where there is none.
ClusterStore LookInto(const std::string& address, Waiter& waiter);

struct DaemonFlags {
  explicit DaemonFlags(Flags& flags);

  std::string cluster;
  EndpointOptions endpoint;
  MembershipOptions membership;
};

// All of a master's own, but --servers and --lease.
void AddMasterFlags(Flags& flags, MasterOptions& options);

class LauncherFlags {
 public:
  explicit LauncherFlags(Flags& flags);

  // After parsing. Throws InvalidArgument if they contradict each other.
  LocalClusterOptions Resolve() const;
  // The same for one task of a step, whose flags give the counts of the whole step.
  LocalClusterOptions Resolve(const SlurmStep& step) const;
  uint32_t trainers(uint32_t by_default = 1) const { return trainers_.value_or(by_default); }

 private:
  bool starts_daemons() const;
  uint32_t CountServers(uint32_t least_by_default = 1) const;

  std::string cluster_;
  std::optional<Address> listen_;
  std::optional<uint32_t> servers_;
  std::optional<uint32_t> masters_;
  std::optional<uint32_t> trainers_;
  MembershipOptions membership_;
  LocalClusterOptions options_;
};

}  // namespace gradwell
