#include "simulator/caller.h"

#include "wire/parts.h"

namespace gradwell::sim {

void Caller::Run() {
  FollowPlacement();
  if (!exchange_) return;
  if (generation_ != routing_.generation && !EnterGeneration(routing_.generation)) return;
  generation_ = routing_.generation;
  calling_ ? Wait() : Continue();
  if (calling_ && (world().now < retry_at_ || !Connect())) return;
  for (uint32_t route = 0; calling_ && route < routing_.route_count(); ++route) {
    if (Advance(route)) continue;
    links_.erase(routing_.routes[route].lane);
    StartOver();
    retry_at_ = world().now + 1 + world().random.Below(3);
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
  const Revision latest = world().store.roster()->placed_at;
  if (placed_at_ == latest || !world().ReachesStore(host()) || !world().Chance(4)) return;
  placed_at_ = latest;
  if (exchange_) StartOver();
  routing_ = Routing::To(world().store.placement());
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

// Returns whether every route that has something to send has a connection.
bool Caller::Connect() {
  for (uint32_t route = 0; route < routing_.route_count(); ++route) {
    const Copy& lane = routing_.routes[route].lane;
    if (!exchange_->CanSend(route) || links_.contains(lane)) continue;
    wire::Hello hello;
    hello.set_incarnation(Number(lane.server));
    hello.set_lane(lane.lane);
    std::optional<End> end = network().Dial(host(), HostOf(lane.server), hello);
    if (!end) return false;
    links_.emplace(lane, std::move(*end));
  }
  return true;
}

// Returns false at a setback.
bool Caller::Advance(uint32_t route) {
  if (!exchange_->CanSend(route) && !exchange_->AwaitsReply(route)) return true;
  End& end = links_.at(routing_.routes[route].lane);
  while (const SharedPayload payload = end.Receive(reply_)) {
    // A real client is told of a lack of memory. Trying again shows whether that lasts.
    const wire::Refusal::Reason reason = reply_.refusal().reason();
    if (reason == wire::Refusal::NOT_NOW || reason == wire::Refusal::OUT_OF_MEMORY) return false;
    if (reply_.has_refusal() && generation_ != Generation{}) {
      throw Violation(Symptom::kUnusableCheckpoint,
                      "after a rewind, " + reply_.refusal().message());
    }
    exchange_->OnReply(route, reply_, payload->bytes().size(), pieces_);
    pieces_.CopyFrom(payload->bytes());
    exchange_->OnReplyComplete(route);
  }
  while (exchange_->NextRequest(route, request_, pieces_)) end.Send(request_, pieces_);
  return !end.broken();
}

}  // namespace gradwell::sim
