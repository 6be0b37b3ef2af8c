#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "calls/cluster.h"

namespace gradwell {

// The servers of a static:// address. Each shard has one copy, so a restart is a loss.
class FixedCluster : public Cluster {
 public:
  // Waits until every server has answered.
  FixedCluster(std::vector<Address> servers, Credentials credentials, Waiter& waiter);

  std::shared_ptr<const Routing> routing() override;
  void AwaitChange(const Routing& seen, Seconds longest, Waiter& waiter,
                   const Waiter::Subject& subject) override;
  std::string Describe(const Route& route) const override { return Describe(IndexOf(route)); }
  FrameStream Dial(const Route& route, Transport transport, Waiter& waiter,
                   const Waiter::Subject& subject) override;
  void RelyOnState(Waiter& waiter) override;
  void NoteLoss(ShardId shard) override;

  // Keeps trying until the deadline.
  FrameStream DialForTurn(const wire::TurnRequest& turn, Waiter& waiter) {
    wire::Hello hello;
    *hello.mutable_turn() = turn;
    return KeepDialling(0, hello, waiter);
  }

 private:
  // In its routes, a server's index stands for its incarnation.
  static uint32_t IndexOf(const Route& route) {
    return static_cast<uint32_t>(route.reactor.server);
  }

  std::string Describe(uint32_t server) const;
  FrameStream KeepDialling(uint32_t server, const wire::Hello& hello, Waiter& waiter);
  FrameStream DialOnce(uint32_t server, wire::Hello hello, Transport transport, Waiter& waiter,
                       const Waiter::Subject& subject);
  void ThrowIfLost() const;

  const std::vector<Address> servers_;
  const Credentials credentials_;
  std::shared_ptr<const Routing> routing_;
  std::atomic<bool> relied_on_ = false;
  std::atomic<int64_t> lost_server_ = -1;
  std::mutex mutex_;
  std::vector<wire::Welcome> welcomes_;  // Each server's latest.
};

}  // namespace gradwell
