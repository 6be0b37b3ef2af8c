#pragma once

#include <string>

#include "gradwell/client.h"
#include "launch/local_cluster.h"
#include "support/test_cluster.h"

namespace gradwell {

// An embedded store, with a real master and real servers.
class StoreCluster {
 public:
  explicit StoreCluster(MasterOptions master = {})
      : cluster_(GradwellExecutable(), {.servers = 2, .masters = 1, .master = master}) {}

  const std::string& address() const { return cluster_.address(); }
  Client Connect() const { return Client::Connect(address(), {.timeout = kPatience}); }

 private:
  LocalCluster cluster_;
};

}  // namespace gradwell
