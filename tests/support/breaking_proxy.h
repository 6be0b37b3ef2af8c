#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "base/random.h"
#include "net/socket.h"

namespace gradwell {

// Relays TCP to a server, and cuts each connection after a random number of bytes in one direction
// or the other: within a request, between a request and its reply, or within the reply.
class BreakingProxy {
 public:
  BreakingProxy(Address target, uint64_t seed, size_t most_bytes = 8 * kMiB);

  const Address& address() const { return listener_.address(); }
  int cuts() const { return cuts_; }

 private:
  void Serve(const std::stop_token& stop);
  void Relay(Socket client, size_t request_budget, size_t reply_budget,
             const std::stop_token& stop);

  Address target_;
  size_t most_bytes_;
  Random random_;
  Listener listener_{{"127.0.0.1", 0}};
  std::atomic<int> cuts_ = 0;
  std::jthread thread_;
};

}  // namespace gradwell
