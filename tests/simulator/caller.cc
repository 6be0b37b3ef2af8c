#include "simulator/caller.h"

#include "wire/parts.h"

namespace gradwell::sim {

void Caller::Run() {
  FollowPlacement();
  if (!exchange_) return;
  if (generation_ != routing_.generation && !EnterGeneration(routing_.generation)) return;
  generation_ = routing_.generation;
  if (!calling_) Continue();
  for (uint32_t route = 0; calling_ && route < routing_.route_count(); ++route) {
    if (Advance(route)) continue;
    links_.erase(routing_.routes[route].lane);
    StartOver();
    return;
  }
  if (calling_ && exchange_->done()) {
    calling_ = false;
    plan_.Clear();
  }
}

void Caller::GiveUp() {
  exchange_->Abandon(StreamId{world().random.Next()});
  calling_ = false;
  plan_.Clear();
}

void Caller::Start(const TaskUpdate& task) {
  exchange_->Begin(task, world().now);
  calling_ = true;
}

void Caller::FollowPlacement() {
  const View& store = world().store;
  if (placement_version_ == store.placement_version || !world().ReachesStore(host()) ||
      !world().Chance(4))
    return;
  placement_version_ = store.placement_version;
  if (exchange_) StartOver();
  routing_ = Routing::To(*store.placement);
  if (!exchange_)
    exchange_.emplace(routing_, plan_, StreamId{Number(self())}, world().frame_weight);
  exchange_->Reroute(routing_);
}

void Caller::StartOver() {
  for (uint32_t route = 0; route < routing_.route_count(); ++route) {
    if (exchange_->AwaitsReply(route)) links_.erase(routing_.routes[route].lane);
  }
  exchange_->Reroute(routing_);
}

// Returns false at a setback.
bool Caller::Advance(uint32_t route) {
  if (!exchange_->CanSend(route) && !exchange_->AwaitsReply(route)) return true;
  const Copy& lane = routing_.routes[route].lane;
  if (!links_.contains(lane)) {
    wire::Hello hello;
    hello.set_incarnation(Number(lane.server));
    hello.set_lane(lane.lane);
    std::optional<End> end = network().Dial(host(), HostOf(lane.server), hello);
    if (!end) return false;
    links_.emplace(lane, std::move(*end));
  }
  End& end = links_.at(lane);
  while (const SharedPayload payload = end.Receive(reply_)) {
    if (reply_.refusal().reason() == wire::Refusal::NOT_NOW) return false;
    exchange_->OnReply(route, reply_, payload->bytes().size(), pieces_);
    pieces_.CopyFrom(payload->bytes());
    exchange_->OnReplyComplete(route);
  }
  while (exchange_->NextRequest(route, request_, pieces_)) end.Send(request_, pieces_);
  return !end.broken();
}

}  // namespace gradwell::sim
