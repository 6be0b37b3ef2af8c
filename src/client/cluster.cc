#include "client/cluster.h"

#include <cstdlib>

#include "base/check.h"
#include "base/fail.h"
#include "param/sharding.h"
#include "shard/fixed_placement.h"

namespace gradwell {

std::string InheritedClusterAddress() {
  const char* address = secure_getenv("GRADWELL_CLUSTER");
  return address == nullptr ? "" : address;
}

std::vector<Address> ParseClusterAddress(std::string_view address) {
  constexpr std::string_view kScheme = "static://";
  if (!address.starts_with(kScheme)) {
    Fail("{} is not a cluster address: write static://HOST:PORT,HOST:PORT", Quoted(address));
  }
  return Address::ParseList(address.substr(kScheme.size()));
}

Cluster::Cluster(std::string_view address, Waiter& waiter)
    : servers_(ParseClusterAddress(address)), welcomes_(servers_.size()) {
  const auto server_count = static_cast<uint32_t>(servers_.size());
  GRADWELL_CHECK(server_count > 0);
  std::vector<uint32_t> first_route;
  for (uint32_t server = 0; server < server_count; ++server) {
    wire::Welcome& welcome = welcomes_[server];
    Greet({server, 0}, {}, welcome, waiter);
    CheckAdmitted(server, welcome);
    if (welcome.shard_count() != welcomes_[0].shard_count()) {
      Fail("{} has {} shards, but {} has {} (start all servers with the same --shards)",
           DescribeServer(server), welcome.shard_count(), DescribeServer(0),
           welcomes_[0].shard_count());
    }
    first_route.push_back(static_cast<uint32_t>(routes_.size()));
    for (uint32_t lane = 0; lane < welcome.lane_count(); ++lane) routes_.push_back({server, lane});
  }
  routing_.shards_of_route.resize(routes_.size());
  for (uint32_t i = 0; i < welcomes_[0].shard_count(); ++i) {
    const ShardId shard{i};
    const uint32_t server = ServerOf(shard, server_count);
    const uint32_t route =
        first_route[server] + LaneOf(shard, server_count, welcomes_[server].lane_count());
    routing_.route_of_shard.push_back(route);
    routing_.shards_of_route[route].push_back(shard);
  }
}

FrameStream Cluster::Dial(uint32_t route, Waiter& waiter) {
  return Redial(routes_[route], {}, waiter);
}

FrameStream Cluster::DialForTurn(const wire::TurnRequest& turn, Waiter& waiter) {
  wire::Hello hello;
  *hello.mutable_turn() = turn;
  return Redial({0, 0}, hello, waiter);
}

void Cluster::RelyOnState(Waiter& waiter) {
  if (relied_on_) return;
  // Any that restarted since the client connected held nothing of its own yet.
  for (uint32_t server = 0; server < servers_.size(); ++server) Redial({server, 0}, {}, waiter);
  relied_on_ = true;
}

void Cluster::ThrowIfLost() const {
  if (const int64_t server = lost_server_; server >= 0) {
    Fail<DataLoss>(
        "{} has restarted and lost its shards, which had no other copy (restart every server, then "
        "the trainers)",
        DescribeServer(static_cast<uint32_t>(server)));
  }
}

std::string Cluster::DescribeServer(uint32_t server) const {
  return fmt::format("server {} ({})", server, servers_[server].ToString());
}

FrameStream Cluster::Greet(Route route, wire::Hello hello, wire::Welcome& welcome,
                           Waiter& waiter) const {
  hello.set_server_index(route.server);
  hello.set_server_count(static_cast<uint32_t>(servers_.size()));
  hello.set_lane(route.lane);
  std::string trouble = "it does not answer";
  const Waiter::Subject subject = [&] { return DescribeServer(route.server) + ": " + trouble; };
  for (;; waiter.BackOff(subject)) {
    try {
      FrameStream stream(Socket::Connect(servers_[route.server], waiter, subject));
      stream.Send(hello, waiter, subject);
      stream.Receive(welcome, waiter, subject);
      if (welcome.shard_count() == 0 || welcome.shard_count() > kMaxShardCount ||
          welcome.lane_count() == 0 || welcome.lane_count() > kMaxLaneCount) {
        throw wire::ProtocolError("its welcome is malformed");
      }
      if (!welcome.full()) return stream;
      trouble = "it has reached its limit of connections";
    } catch (const Disconnected& error) {
      trouble = error.what();
    } catch (const wire::ProtocolError& error) {
      Fail<Error>("cannot use {}: {}", DescribeServer(route.server), error.what());
    }
  }
}

void Cluster::CheckAdmitted(uint32_t server, const wire::Welcome& welcome) const {
  if (!welcome.refusal().empty())
    Fail("cannot use {}: {}", DescribeServer(server), welcome.refusal());
}

FrameStream Cluster::Redial(Route route, const wire::Hello& hello, Waiter& waiter) {
  wire::Welcome welcome;
  FrameStream stream = Greet(route, hello, welcome, waiter);
  const std::lock_guard lock(mutex_);
  wire::Welcome& known = welcomes_[route.server];
  if (welcome.incarnation() != known.incarnation() && relied_on_) lost_server_ = route.server;
  ThrowIfLost();
  if (welcome.shard_count() != known.shard_count() || welcome.lane_count() != known.lane_count()) {
    Fail<Error>("{} has restarted with other settings (connect again)",
                DescribeServer(route.server));
  }
  CheckAdmitted(route.server, welcome);
  known = welcome;
  return stream;
}

}  // namespace gradwell
