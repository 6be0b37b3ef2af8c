// The flags that several commands share, for joining a cluster and for starting one.
#pragma once

#include <optional>
#include <string>

#include "cli/flags.h"
#include "launch/local_cluster.h"
#include "membership/endpoint.h"

namespace gradwell {

// Adds --cluster. Until that is given, the address is GRADWELL_CLUSTER's.
void AddClusterFlag(Flags& flags, std::string& address);
// Throws InvalidArgument unless the address is a store's.
void RequireStore(const std::string& address);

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
  uint32_t trainers() const { return trainers_; }

 private:
  std::string cluster_;
  std::optional<Address> listen_;
  std::optional<uint32_t> servers_;
  std::optional<uint32_t> masters_;
  uint32_t trainers_ = 1;
  MembershipOptions membership_;
  LocalClusterOptions options_;
};

// Each client thread takes a descriptor for each server thread, and the usual soft limit is 1024.
void AllowManyConnections();

}  // namespace gradwell
