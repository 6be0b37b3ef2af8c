#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "gradwell/client.h"
#include "launch/supervisor.h"
#include "net/address.h"
#include "net/waiter.h"

namespace gradwell {

// Real `gradwell server` processes, which a test can kill, pause and restart one by one.
class TestCluster {
 public:
  explicit TestCluster(size_t servers, std::vector<std::string> flags = {"--threads=2"});

  std::string address() const;
  const Address& server_address(size_t server) const { return servers_[server].address; }
  pid_t pid(size_t server) const { return servers_[server].pid; }

  Client Connect(ClientOptions options = {}) const;

  void Kill(size_t server);
  // On the port that it had.
  void Restart(size_t server);
  // Returns once the process has stopped.
  void Pause(size_t server) const;
  void Resume(size_t server) const;

 private:
  struct Process {
    std::unique_ptr<Supervisor> supervisor;
    Address address;
    pid_t pid = 0;
  };

  std::vector<std::string> flags_;
  std::vector<Process> servers_;
};

// Long enough for no machine to be that slow. Only calls that are meant to fail get a short one.
constexpr std::chrono::seconds kPatience{120};

Waiter PatientWaiter();

// A loopback address that only this process listens on, so that no other test can take the port of
// a server that is down.
std::string OwnLoopbackHost();

}  // namespace gradwell
