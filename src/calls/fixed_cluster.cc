#include "calls/fixed_cluster.h"

#include "base/check.h"
#include "base/fail.h"

namespace gradwell {

FixedCluster::FixedCluster(std::vector<Address> servers, Credentials credentials, Waiter& waiter)
    : servers_(std::move(servers)),
      credentials_(std::move(credentials)),
      welcomes_(servers_.size()) {
  const auto count = static_cast<uint32_t>(servers_.size());
  GRADWELL_CHECK(count > 0);
  Placement placement;
  for (uint32_t server = 0; server < count; ++server) {
    KeepDialling(server, {}, waiter);
    if (welcomes_[server].shard_count() != welcomes_[0].shard_count()) {
      Fail("{} has {} shards, but {} has {} (start all servers with the same --shards)",
           Describe(server), welcomes_[server].shard_count(), Describe(0),
           welcomes_[0].shard_count());
    }
    placement.nodes.push_back({Incarnation{server}, servers_[server].ToString()});
  }
  for (uint32_t shard = 0; shard < welcomes_[0].shard_count(); ++shard) {
    const uint32_t server = FixedServerOf(ShardId{shard}, count);
    const Copy copy = {Incarnation{server},
                       FixedReactorOf(ShardId{shard}, count, welcomes_[server].reactor_count())};
    placement.chains.push_back({.epoch = kFixedEpoch, .members = {copy}});
  }
  routing_ = std::make_shared<const Routing>(Routing::To(placement));
}

std::shared_ptr<const Routing> FixedCluster::routing() {
  ThrowIfLost();
  return routing_;
}

void FixedCluster::AwaitChange(const Routing& /*seen*/, Seconds longest, Waiter& waiter,
                               const Waiter::Subject& subject) {
  waiter.Pause(longest, subject);
}

FrameStream FixedCluster::Dial(const Route& route, Transport transport, Waiter& waiter,
                               const Waiter::Subject& subject) {
  wire::Hello hello;
  hello.set_reactor(route.reactor.reactor);
  return DialOnce(IndexOf(route), hello, transport, waiter, subject);
}

void FixedCluster::RelyOnState(Waiter& waiter) {
  if (relied_on_) return;
  // Any that restarted since the client connected held nothing of its own yet.
  for (uint32_t server = 0; server < servers_.size(); ++server) KeepDialling(server, {}, waiter);
  relied_on_ = true;
}

void FixedCluster::NoteLoss(ShardId shard) {
  lost_server_ = IndexOf(routing_->routes[routing_->route_of_shard[Number(shard)]]);
}

void FixedCluster::ThrowIfLost() const {
  if (const int64_t server = lost_server_; server >= 0) {
    Fail<DataLoss>(
        "{} has restarted and lost its shards, which had no other copy (restart every server, then "
        "the trainers)",
        Describe(static_cast<uint32_t>(server)));
  }
}

std::string FixedCluster::Describe(uint32_t server) const {
  return fmt::format("server {} ({})", server, servers_[server].ToString());
}

FrameStream FixedCluster::KeepDialling(uint32_t server, const wire::Hello& hello, Waiter& waiter) {
  std::string trouble = "it does not answer";
  const Waiter::Subject subject = [&] { return Describe(server) + ": " + trouble; };
  for (;; waiter.BackOff(subject)) {
    try {
      return DialOnce(server, hello, Transport::kTcp, waiter, subject);
    } catch (const Disconnected& error) {
      trouble = error.what();
    }
  }
}

FrameStream FixedCluster::DialOnce(uint32_t server, wire::Hello hello, Transport transport,
                                   Waiter& waiter, const Waiter::Subject& subject) {
  hello.set_server_index(server);
  hello.set_server_count(static_cast<uint32_t>(servers_.size()));
  wire::Welcome welcome;
  FrameStream stream =
      Greet(servers_[server], credentials_, hello, transport, welcome, waiter, subject);
  const std::lock_guard lock(mutex_);
  wire::Welcome& known = welcomes_[server];
  if (welcome.incarnation() != known.incarnation() && relied_on_) lost_server_ = server;
  ThrowIfLost();
  if (routing_ && (welcome.shard_count() != known.shard_count() ||
                   welcome.reactor_count() != known.reactor_count())) {
    Fail<Error>("{} has restarted with other settings (connect again)", Describe(server));
  }
  if (!welcome.refusal().empty()) Fail("cannot use {}: {}", Describe(server), welcome.refusal());
  known = welcome;
  return stream;
}

}  // namespace gradwell
