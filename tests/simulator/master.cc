#include "simulator/master.h"

namespace gradwell::sim {

void Master::Run() {
  const bool ticks = std::exchange(last_tick_, world().now) != world().now;
  if (ticks && member_.Run()) Campaign();
  if (!leading_) return;
  if (!leading_->is_cut_off && !leading_->checkpointer.is_stuck())
    world().last_led[self()] = world().now;
  for (Network::Caller& caller : network().Accept(host())) {
    leading_->trainers.push_back({TrainerId{++trainers_}, std::move(caller.end)});
  }
  leading_->trainers.remove_if([this](Trainer& trainer) { return !Serve(trainer); });
  if (!ticks) return;
  leading_->queue->Tick(now());
  for (auto& [lane, watched] : leading_->lanes) {
    if (!leading_->dead.contains(lane.server)) Listen(lane, watched);
  }
  KeepPlacement();
  WriteToStore();
}

void Master::Campaign() {
  if (leading_ && member_.roster().IsSuperseded(keys::kMasterSeat, leading_->tenure)) {
    member_.Release(keys::kMasterSeat, leading_->tenure);
    leading_.reset();
    campaigns_from_ = world().now + kLeaseTicks;
  }
  if (leading_) return;
  if (!member_.is_bidding() && world().now >= campaigns_from_) member_.Bid(keys::kMasterSeat);
  if (const std::optional<Revision> tenure = member_.AdvanceBid()) {
    leading_.emplace(world(), host(), *tenure);
  } else {
    ProbeActive();
  }
}

// As a real standby does, it frees the seat only if it could do better.
void Master::ProbeActive() {
  const Seat& seat = member_.roster().seat(keys::kMasterSeat);
  if (!seat.holder || seat.holder->incarnation == self() || IsBroken(BrokenRule::kTakeover)) return;
  const Incarnation active = seat.holder->incarnation;
  const bool passed =
      network().ReachesPort(host(), HostOf(active)) && world().now <= world().last_led[active] + 1;
  if (!takeover_.IsDue(seat.tenure, passed, kLease, now()) || !member_.IsSteady()) return;
  const std::vector<Node>& nodes = world().store.placement().nodes;
  const auto is_in_reach = [this](const Node& node) {
    return network().ReachesPort(host(), HostOf(node.incarnation));
  };
  if (!network().ReachesPort(host(), host()) ||
      std::none_of(nodes.begin(), nodes.end(), is_in_reach) || world().stuck_disks.contains(host()))
    return;
  if (member_.Ask(Vacate(keys::kMasterSeat, seat.tenure))) takeover_.NoteTakeover(now());
}

bool Master::Serve(Trainer& trainer) {
  Queue& queue = *leading_->queue;
  for (wire::TrainerNote note; trainer.end.Receive(note);) {
    if (IsBroken(BrokenRule::kGenerations))
      note.set_generation(Number(member_.roster().checkpoints.generation));
    queue.Take(trainer.id, {}, note, now());
    if (note.has_ask()) trainer.end.Send(queue.Ask(trainer.id, note.ask(), now()));
  }
  // A task that was given up would leave no exact count to check, so no death counts against one.
  if (trainer.end.broken()) queue.Leave(trainer.id, "");
  return !trainer.end.broken();
}

void Master::KeepPlacement() {
  PlacementWriter& writer = leading_->placement;
  if (!writer.request() && member_.roster().revision >= leading_->tenure) {
    Census census = Census::Of(member_.roster(), member_.IsSteady(), /*start=*/"");
    WatchServers(census);
    writer.Decide(std::move(census), now());
  }
  if (const std::optional<StoreRequest> request = writer.request()) {
    if (const std::optional<StoreReply> reply = member_.Ask(*request)) writer.OnReply(*reply);
  }
}

void Master::WatchServers(Census& census) {
  std::vector<Node> nodes = leading_->placement.placement().nodes;
  nodes.insert(nodes.end(), census.serving.begin(), census.serving.end());
  for (const Node& node : nodes) {
    for (uint32_t lane = 0; lane < node.lanes; ++lane) leading_->lanes[{node.incarnation, lane}];
  }
  wire::Orders ask;
  ask.set_asks_heartbeat(leading_->heartbeats.Tick(nodes, kLease, now()));
  for (const Node& node : nodes) {
    if (network().ReachesPort(host(), HostOf(node.incarnation)))
      leading_->heartbeats.NoteNewConnection(node.incarnation);
  }
  for (auto& [lane, watched] : leading_->lanes) {
    if (leading_->dead.contains(lane.server)) continue;
    if (watched.end && ask.asks_heartbeat()) watched.end->Send(ask);
    census.facts.insert(census.facts.end(), watched.facts.facts().begin(),
                        watched.facts.facts().end());
  }
  census.dead = leading_->dead;
  if (!IsBroken(BrokenRule::kHeartbeats)) leading_->heartbeats.Report(census);
  if (IsBroken(BrokenRule::kHeadroom)) census.shard_bytes.clear();
  leading_->is_cut_off = census.IsCutOff();
}

void Master::Listen(Copy lane, Watched& watched) {
  for (wire::Facts facts; watched.end && watched.end->Receive(facts);) {
    if (facts.has_heartbeat()) {
      leading_->heartbeats.Hear(lane, facts.heartbeat());
    } else {
      watched.facts = facts;
    }
  }
  if (watched.end && !watched.end->broken()) return;
  wire::Hello hello;
  hello.set_peer(wire::Hello::MASTER);
  hello.set_incarnation(Number(lane.server));
  hello.set_lane(lane.lane);
  watched = {network().Dial(host(), HostOf(lane.server), hello)};
  if (network().Refuses(host(), HostOf(lane.server), lane.server))
    leading_->dead.insert(lane.server);
}

void Master::StepCheckpoints(Write& next) {
  wire::Facts news;
  for (const auto& [lane, watched] : leading_->lanes) news.MergeFrom(watched.facts);
  leading_->checkpointer.Step(leading_->placement.placement(), member_.roster().used, news, next);
  std::map<Copy, wire::Orders> all = leading_->checkpointer.Orders();
  for (auto& [lane, watched] : leading_->lanes) {
    wire::Orders& orders = all[lane];
    orders.set_tenure(Number(leading_->tenure));
    if (watched.end &&
        std::exchange(watched.told, orders.SerializeAsString()) != orders.SerializeAsString()) {
      orders.set_sequence(world().now);
      watched.end->Send(orders);
    }
  }
}

void Master::WriteToStore() {
  Write& write = leading_->write;
  if (!leading_->commit) {
    if (leading_->placement.is_reading()) return;
    write = {};
    if (leading_->queue->has_urgent_news() || (world().Chance(8) && leading_->queue->has_news()))
      write.queue = leading_->queue->Record();
    if (world().has_checkpoints) StepCheckpoints(write);
    Transaction transaction = {.guards = {leading_->guard}};
    if (write.checkpoints)
      transaction.puts.push_back({keys::kCheckpoints, Encode(*write.checkpoints)});
    if (write.queue) transaction.puts.push_back({kQueueKey, Encode(*write.queue)});
    if (transaction.puts.empty()) return;
    for (const Transaction::Put& put : transaction.puts)
      transaction.guards.push_back({put.key, world().store.ModifiedAt(put.key)});
    leading_->commit.emplace(std::move(transaction));
  }
  const std::optional<CommitResult> result = member_.Advance(leading_->commit.value());
  if (!result) return;
  leading_->commit.reset();
  if (result->outcome != CommitResult::Outcome::kApplied) return;
  if (write.queue) leading_->queue->Stored(*write.queue);
  if (write.checkpoints) leading_->checkpointer.Stored(*write.checkpoints);
}

}  // namespace gradwell::sim
