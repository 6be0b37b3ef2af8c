#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "membership/membership.h"
#include "net/address.h"
#include "net/frame_stream.h"
#include "net/waiter.h"
#include "wire/messages.pb.h"

namespace gradwell {

// A route is one lane of one server, and so one connection of a session.
struct Routing {
  std::vector<uint32_t> route_of_shard;
  std::vector<std::vector<ShardId>> shards_of_route;

  uint32_t shard_count() const { return static_cast<uint32_t>(route_of_shard.size()); }
  uint32_t route_count() const { return static_cast<uint32_t>(shards_of_route.size()); }
};

// A cluster's servers, and how to connect to them. Thread-safe.
class Cluster {
 public:
  // Takes the `fixed` servers if there are any, and otherwise those in the membership's roster.
  // Waits until every one has answered.
  Cluster(std::vector<Address> fixed, const Membership* membership, Waiter& waiter);

  bool is_fixed() const { return membership_ == nullptr; }
  const Routing& routing() const { return routing_; }
  // "server 2 (127.0.0.1:40113)".
  std::string DescribeRoute(uint32_t route) const { return DescribeServer(routes_[route].server); }
  // Changes when another server takes the route over.
  Incarnation ListedAt(uint32_t route) const { return Locate(routes_[route].server).incarnation; }

  // Both keep trying until the deadline. They throw DataLoss if the server has restarted.
  FrameStream Dial(uint32_t route, Waiter& waiter);
  FrameStream DialForTurn(const wire::TurnRequest& turn, Waiter& waiter);

  // From now on the client depends on the servers' state, so a restart is a loss.
  void RelyOnState(Waiter& waiter);
  void NoteLoss(ShardId shard) {
    lost_server_ = routes_[routing_.route_of_shard[Number(shard)]].server;
  }
  // Once a loss is known every call fails, since what is left is not a model that anyone trained.
  void ThrowIfLost() const;

 private:
  struct Route {
    uint32_t server;
    uint32_t lane;
  };
  // Where a server was last listed. That outlasts its lease, so training goes on with no store.
  struct Location {
    Address address;
    Incarnation incarnation{};  // Zero in a fixed list, and until a server is listed.
  };

  Location Locate(uint32_t server) const;
  std::string DescribeServer(uint32_t server) const;
  FrameStream Greet(Route route, const wire::Hello& hello, wire::Welcome& welcome,
                    Waiter& waiter) const;
  FrameStream GreetOnce(Route route, wire::Hello hello, wire::Welcome& welcome, Waiter& waiter,
                        const Waiter::Subject& subject) const;
  void CheckAdmitted(uint32_t server, const wire::Welcome& welcome) const;
  FrameStream Redial(Route route, const wire::Hello& hello, Waiter& waiter);
  void RecordHolders(Waiter& waiter);

  const Membership* membership_;
  std::vector<Route> routes_;
  Routing routing_;
  std::atomic<bool> relied_on_ = false;
  mutable std::atomic<int64_t> lost_server_ = -1;
  mutable std::atomic<Revision> checked_at_ = Revision::kNone;
  mutable std::mutex mutex_;
  mutable std::vector<Location> locations_;
  std::vector<wire::Welcome> welcomes_;  // Each server's latest.
};

}  // namespace gradwell
