#pragma once

#include <mutex>

#include "calls/cluster.h"
#include "membership/membership.h"

namespace gradwell {

// The servers that the master has placed shards on. While the store is down, the last placement
// stands.
class PlacedCluster : public Cluster {
 public:
  // Waits until the shards are placed, and restored if they are to be. The membership must outlive
  // this.
  PlacedCluster(const Membership& membership, Waiter& waiter);

  std::shared_ptr<const Routing> routing() override;
  void AwaitChange(const Routing& seen, Seconds longest, Waiter& waiter,
                   const Waiter::Subject& subject) override;
  std::string Describe(const Route& route) const override;
  FrameStream Dial(const Route& route, Transport transport, Waiter& waiter,
                   const Waiter::Subject& subject) override;
  void RelyOnState(Waiter& waiter) override;
  void NoteLoss(ShardId shard) override;

 private:
  const Membership* membership_;
  std::mutex mutex_;
  std::string loss_;
  std::shared_ptr<const Roster> roster_;
  std::shared_ptr<const Routing> routing_;
};

}  // namespace gradwell
