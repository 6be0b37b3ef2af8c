#include "client/cluster.h"

#include "base/check.h"
#include "base/fail.h"
#include "membership/keys.h"
#include "param/sharding.h"
#include "shard/fixed_placement.h"

namespace gradwell {

Cluster::Cluster(std::vector<Address> fixed, const Membership* membership, Waiter& waiter)
    : membership_(fixed.empty() ? membership : nullptr) {
  for (Address& address : fixed) locations_.push_back({std::move(address)});
  if (membership_ != nullptr) locations_.resize(membership_->AwaitSettings(waiter).servers);
  const auto server_count = static_cast<uint32_t>(locations_.size());
  GRADWELL_CHECK(server_count > 0);
  welcomes_.resize(server_count);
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
  for (uint32_t server = 0; server < welcomes_.size(); ++server) Redial({server, 0}, {}, waiter);
  if (membership_ != nullptr) RecordHolders(waiter);
  relied_on_ = true;
}

// So that a client that comes later can tell an empty server from the one that had the state.
void Cluster::RecordHolders(Waiter& waiter) {
  Holders greeted;
  {
    const std::lock_guard lock(mutex_);
    for (const wire::Welcome& welcome : welcomes_)
      greeted.push_back(Incarnation{welcome.incarnation()});
  }
  Holders recorded = membership_->roster()->holders;
  if (recorded.empty()) {
    recorded =
        Decode<Holders>(PutIfAbsent(membership_->store(), keys::kHolders, Encode(greeted), waiter));
  }
  for (uint32_t server = 0; server < greeted.size(); ++server) {
    if (greeted[server] != recorded.at(server)) lost_server_ = server;
  }
  ThrowIfLost();
}

void Cluster::ThrowIfLost() const {
  if (membership_ != nullptr) {
    const std::shared_ptr<const Roster> roster = membership_->roster();
    for (uint32_t server = 0; checked_at_ != roster->revision && server < welcomes_.size();
         ++server) {
      if (roster->IsLost(server)) lost_server_ = server;
    }
    checked_at_ = roster->revision;
  }
  if (const int64_t server = lost_server_; server >= 0) {
    Fail<DataLoss>("{} has restarted and lost its shards, which had no other copy ({})",
                   DescribeServer(static_cast<uint32_t>(server)),
                   is_fixed() ? "restart every server, then the trainers"
                              : "start the cluster again; in etcd, under a new name");
  }
}

Cluster::Location Cluster::Locate(uint32_t server) const {
  const std::lock_guard lock(mutex_);
  if (membership_ != nullptr) {
    const std::shared_ptr<const Roster> roster = membership_->roster();
    if (const std::optional<Member>& listed = roster->server(server)) {
      locations_[server] = {Address::Parse(listed->address), listed->incarnation};
    }
  }
  return locations_[server];
}

std::string Cluster::DescribeServer(uint32_t server) const {
  const Address address = Locate(server).address;
  if (address.port == 0) return fmt::format("server {} of {}", server, membership_->address());
  return fmt::format("server {} ({})", server, address.ToString());
}

FrameStream Cluster::Greet(Route route, const wire::Hello& hello, wire::Welcome& welcome,
                           Waiter& waiter) const {
  std::string trouble = "it does not answer";
  const Waiter::Subject subject = [&] { return DescribeServer(route.server) + ": " + trouble; };
  for (;; waiter.BackOff(subject)) {
    ThrowIfLost();
    try {
      return GreetOnce(route, hello, welcome, waiter, subject);
    } catch (const Disconnected& error) {
      trouble = error.what();
    } catch (const wire::ProtocolError& error) {
      Fail<Error>("cannot use {}: {}", DescribeServer(route.server), error.what());
    }
  }
}

FrameStream Cluster::GreetOnce(Route route, wire::Hello hello, wire::Welcome& welcome,
                               Waiter& waiter, const Waiter::Subject& subject) const {
  const Location location = Locate(route.server);
  if (location.address.port == 0) throw Disconnected("none has registered with that index");
  hello.set_server_index(route.server);
  hello.set_server_count(static_cast<uint32_t>(welcomes_.size()));
  hello.set_lane(route.lane);
  hello.set_incarnation(Number(location.incarnation));
  const std::function<void()> check_listing = [&] {
    waiter.CheckIn(subject);
    if (Locate(route.server).incarnation != location.incarnation)
      throw Disconnected("it was replaced");
  };
  Waiter watchful = waiter.Checking(check_listing).Silent();
  FrameStream stream(Socket::Connect(location.address, watchful, subject));
  stream.Send(hello, watchful, subject);
  stream.Receive(welcome, watchful, subject);
  if (welcome.shard_count() == 0 || welcome.shard_count() > kMaxShardCount ||
      welcome.lane_count() == 0 || welcome.lane_count() > kMaxLaneCount) {
    throw wire::ProtocolError("its welcome is malformed");
  }
  if (welcome.full()) throw Disconnected("it has reached its limit of connections");
  if (!is_fixed() && welcome.incarnation() != hello.incarnation()) {
    throw Disconnected("another process has its port");
  }
  return stream;
}

void Cluster::CheckAdmitted(uint32_t server, const wire::Welcome& welcome) const {
  if (!welcome.refusal().empty())
    Fail("cannot use {}: {}", DescribeServer(server), welcome.refusal());
}

FrameStream Cluster::Redial(Route route, const wire::Hello& hello, Waiter& waiter) {
  wire::Welcome welcome;
  FrameStream stream = Greet(route, hello, welcome, waiter);
  std::unique_lock lock(mutex_);
  const wire::Welcome known = welcomes_[route.server];
  lock.unlock();
  if (welcome.incarnation() != known.incarnation() && relied_on_) lost_server_ = route.server;
  ThrowIfLost();
  if (welcome.shard_count() != known.shard_count() || welcome.lane_count() != known.lane_count()) {
    Fail<Error>("{} has restarted with other settings (connect again)",
                DescribeServer(route.server));
  }
  CheckAdmitted(route.server, welcome);
  lock.lock();
  welcomes_[route.server] = welcome;
  return stream;
}

}  // namespace gradwell
