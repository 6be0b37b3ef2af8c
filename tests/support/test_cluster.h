#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "gradwell/client.h"

#include "net/address.h"
#include "net/waiter.h"
#include "support/test_process.h"

namespace gradwell {

// Real `gradwell server` processes with no store, which a test can kill, pause and restart one by
// one.
class TestCluster {
 public:
  explicit TestCluster(size_t servers, std::vector<std::string> flags = {"--threads=2"});

  std::string address() const;
  const Address& server_address(size_t server) const { return servers_[server].address; }
  pid_t pid(size_t server) const { return servers_[server].process.pid(); }

  Client Connect(ClientOptions options = {}) const;

  void Kill(size_t server) { servers_[server].process.Kill(); }
  // On the port that it had.
  void Restart(size_t server);
  void Pause(size_t server) const { servers_[server].process.Pause(); }
  void Resume(size_t server) const { servers_[server].process.Resume(); }

 private:
  struct Listed {
    TestProcess process;
    Address address;
  };

  std::vector<std::string> flags_;
  std::vector<Listed> servers_;
};

// Long enough for no machine to be that slow. Only calls that are meant to fail get a short one.
constexpr std::chrono::seconds kPatience{120};

Waiter PatientWaiter();

// A loopback address that only this process listens on, so that no other test can take the port of
// a server that is down.
std::string OwnLoopbackHost();

}  // namespace gradwell
