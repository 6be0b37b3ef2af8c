#include "calls/placed_cluster.h"

#include "base/fail.h"
#include "records/keys.h"

namespace gradwell {

PlacedCluster::PlacedCluster(const Membership& membership, Waiter& waiter)
    : membership_(&membership) {
  membership.AwaitSettings(waiter);
  const Waiter::Subject subject = [&] {
    const std::shared_ptr<const Roster> roster = membership.roster();
    if (roster->IsRestoring()) {
      return fmt::format(
          "{} to be restored: {}", membership.address(),
          roster->RestoreError().empty() ? ListSome(roster->Problems()) : roster->RestoreError());
    }
    for (uint32_t index = 0; roster->settings && index < roster->settings->servers; ++index) {
      if (roster->server(index)) continue;
      return fmt::format("server {} of {}: none has registered with that index", index,
                         membership.address());
    }
    return fmt::format("a master to place the shards of {}", membership.address());
  };
  const auto is_ready = [](const Roster& roster) {
    if (const std::string loss = roster.FinalLoss(); !loss.empty()) throw DataLoss(loss);
    return roster.placement != nullptr && !roster.IsRestoring();
  };
  membership.Await(is_ready, waiter, subject);
}

void PlacedCluster::NoteLoss(ShardId shard) {
  const std::lock_guard lock(mutex_);
  loss_ = fmt::format("shard {} lacks a parameter that this client uses (connect again)",
                      Number(shard));
}

std::shared_ptr<const Routing> PlacedCluster::routing() {
  const std::lock_guard lock(mutex_);
  if (std::shared_ptr<const Roster> roster = membership_->roster(); roster != roster_) {
    if (!roster_ || roster->placement != roster_->placement) {
      routing_ = std::make_shared<const Routing>(Routing::To(*roster->placement));
    }
    if (loss_.empty()) loss_ = roster->FinalLoss();
    roster_ = std::move(roster);
  }
  if (!loss_.empty()) throw DataLoss(loss_);
  return routing_;
}

void PlacedCluster::AwaitChange(const Routing& seen, Seconds longest, Waiter& waiter,
                                const Waiter::Subject& subject) {
  const std::shared_ptr<const Roster> roster = membership_->roster();
  waiter.CheckIn(subject);
  if (routing().get() == &seen) membership_->AwaitChange(*roster, waiter, subject, longest);
}

std::string PlacedCluster::Describe(const Route& route) const {
  if (route.address.empty()) return "a server";
  const std::optional<uint32_t> index = membership_->roster()->IndexOf(route.reactor.server);
  return index ? fmt::format("server {} ({})", *index, route.address)
               : "the server at " + route.address;
}

FrameStream PlacedCluster::Dial(const Route& route, Transport transport, Waiter& waiter,
                                const Waiter::Subject& subject) {
  if (route.address.empty()) throw Disconnected("none holds it yet");
  wire::Hello hello;
  hello.set_incarnation(Number(route.reactor.server));
  hello.set_reactor(route.reactor.reactor);
  wire::Welcome welcome;
  FrameStream stream = Greet(Address::Parse(route.address), membership_->credentials(), hello,
                             transport, welcome, waiter, subject);
  if (!welcome.refusal().empty()) throw Disconnected(welcome.refusal());
  return stream;
}

// Until then the master may replace a lost shard with an empty one, so first wait for it to.
void PlacedCluster::RelyOnState(Waiter& waiter) {
  const auto is_whole = [](const Roster& roster) {
    return roster.used || (roster.placement && !roster.placement->FirstLost());
  };
  if (membership_->Await(is_whole, waiter, [] { return "a server for every shard"; })->used) return;
  PutIfAbsent(membership_->store(), keys::kUsed, "true", waiter);
}

}  // namespace gradwell
