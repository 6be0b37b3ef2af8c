#pragma once

#include <atomic>
#include <mutex>

#include "client/cluster.h"
#include "membership/membership.h"

namespace gradwell {

// The servers that the master has placed shards on. While the store is down, the last placement
// stands.
class PlacedCluster : public Cluster {
 public:
  // Waits for the first placement. The membership must outlive this.
  PlacedCluster(const Membership& membership, Waiter& waiter);

  std::shared_ptr<const Routing> routing() override;
  void AwaitChange(const Routing& seen, Seconds longest, Waiter& waiter,
                   const Waiter::Subject& subject) override;
  std::string Describe(const Route& route) const override;
  FrameStream Dial(const Route& route, Waiter& waiter, const Waiter::Subject& subject) override;
  void RelyOnState(Waiter& waiter) override;
  void NoteLoss(ShardId shard) override { lost_shard_ = Number(shard); }

 private:
  const Membership* membership_;
  std::atomic<int64_t> lost_shard_ = -1;
  std::mutex mutex_;
  std::shared_ptr<const Roster> roster_;
  std::shared_ptr<const Routing> routing_;
};

}  // namespace gradwell
