#include "simulator/master.h"

namespace gradwell::sim {

void Master::Run() {
  const bool ticks = std::exchange(last_tick_, world().now) != world().now;
  if (ticks) FollowStore();
  if (ticks && !reign_) ProbeActive();
  if (!reign_) return;
  if (!reign_->is_cut_off && !reign_->checkpointer.is_stuck())
    world().last_led[self()] = world().now;
  for (Network::Caller& caller : network().Accept(host())) {
    reign_->trainers.push_back({TrainerId{++trainers_}, std::move(caller.end)});
  }
  reign_->trainers.remove_if([this](Trainer& trainer) { return !Serve(trainer); });
  if (!ticks) return;
  reign_->queue->Tick(now());
  for (auto& [lane, watched] : reign_->lanes) {
    if (!reign_->dead.contains(lane.server)) Listen(lane, watched);
  }
  WriteToStore();
}

void Master::FollowStore() {
  View& store = world().store;
  if (!world().ReachesStore(host())) return;
  store.leases[self()] = world().now + kLeaseTicks;
  if (world().Chance(4)) return;
  if (world().now - viewed_at_ > kLeaseTicks / 2) contact_since_ = world().now;
  if (!reign_ && !store.leases.contains(store.master)) {
    store.master = self();
    reign_.emplace(world(), host());
  }
  view_ = store;
  viewed_at_ = world().now;
  if (reign_ && reign_->tenure != view_.tenure) reign_.reset();
}

// As a real standby does, it takes over only if it could do better.
void Master::ProbeActive() {
  View& store = world().store;
  if (!world().ReachesStore(host()) || IsBroken(BrokenRule::kTakeover)) return;
  const bool passed = network().ReachesPort(host(), HostOf(store.master)) &&
                      world().now <= world().last_led[store.master] + 1;
  if (!takeover_.IsDue(Revision{static_cast<int64_t>(store.tenure)}, passed, kLease, now())) return;
  const std::vector<Node>& nodes = store.placement->nodes;
  const auto is_in_reach = [this](const Node& node) {
    return network().ReachesPort(host(), HostOf(node.incarnation));
  };
  if (!network().ReachesPort(host(), host()) ||
      std::none_of(nodes.begin(), nodes.end(), is_in_reach) || world().stuck_disks.contains(host()))
    return;
  takeover_.NoteTakeover(now());
  store.master = self();
  reign_.emplace(world(), host());
  view_ = store;
}

bool Master::Serve(Trainer& trainer) {
  Queue& queue = *reign_->queue;
  for (wire::TrainerNote note; trainer.end.Receive(note);) {
    if (IsBroken(BrokenRule::kGenerations))
      note.set_generation(Number(view_.checkpoints.generation));
    queue.Take(trainer.id, {}, note, now());
    if (note.has_ask()) trainer.end.Send(queue.Ask(trainer.id, note.ask(), now()));
  }
  // A task that was given up would leave no exact count to check, so no death counts against one.
  if (trainer.end.broken()) queue.Leave(trainer.id, "");
  return !trainer.end.broken();
}

Census Master::TakeCensus() {
  Census census = {world().shards, world().replicas, view_.desired_servers, kLease};
  census.steady =
      world().now - viewed_at_ <= kLeaseTicks / 2 && world().now - contact_since_ >= kLeaseTicks;
  census.used = view_.used;
  if (view_.checkpoints.prepared) {
    census.generation = view_.checkpoints.generation;
    census.origin = view_.checkpoints.origin;
  }
  // Memory limits are set for servers that hold equal shares.
  const Host servers_on_host = world().memory_limit ? 1 : 2;
  for (const auto& [server, expiry] : view_.leases) {
    if (HostOf(server) < view_.desired_servers) {
      census.serving.push_back(
          {server, {}, std::to_string(HostOf(server) / servers_on_host), world().lanes});
    } else if (HostOf(server) < kServerHosts) {
      census.leaving.insert(server);
    }
  }
  WatchServers(census);
  return census;
}

void Master::WatchServers(Census& census) {
  std::vector<Node> nodes = view_.placement->nodes;
  nodes.insert(nodes.end(), census.serving.begin(), census.serving.end());
  for (const Node& node : nodes) {
    for (uint32_t lane = 0; lane < node.lanes; ++lane) reign_->lanes[{node.incarnation, lane}];
  }
  wire::Orders ask;
  ask.set_asks_heartbeat(reign_->heartbeats.Tick(nodes, kLease, now()));
  for (const Node& node : nodes) {
    if (network().ReachesPort(host(), HostOf(node.incarnation)))
      reign_->heartbeats.NoteNewConnection(node.incarnation);
  }
  for (auto& [lane, watched] : reign_->lanes) {
    if (reign_->dead.contains(lane.server)) continue;
    if (watched.end && ask.asks_heartbeat()) watched.end->Send(ask);
    census.facts.insert(census.facts.end(), watched.facts.facts().begin(),
                        watched.facts.facts().end());
  }
  census.dead = reign_->dead;
  if (!IsBroken(BrokenRule::kHeartbeats)) reign_->heartbeats.Report(census);
  if (IsBroken(BrokenRule::kHeadroom)) census.shard_bytes.clear();
  reign_->is_cut_off = census.IsCutOff();
}

void Master::Listen(Copy lane, Watched& watched) {
  for (wire::Facts facts; watched.end && watched.end->Receive(facts);) {
    if (facts.has_heartbeat()) {
      reign_->heartbeats.Hear(lane, facts.heartbeat());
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
  if (network().Refuses(host(), HostOf(lane.server), lane.server)) reign_->dead.insert(lane.server);
}

void Master::StepCheckpoints(Write& next) {
  wire::Facts news;
  for (const auto& [lane, watched] : reign_->lanes) news.MergeFrom(watched.facts);
  reign_->checkpointer.Step(view_, news, next);
  std::map<Copy, wire::Orders> all = reign_->checkpointer.Orders();
  for (auto& [lane, watched] : reign_->lanes) {
    wire::Orders& orders = all[lane];
    orders.set_tenure(static_cast<int64_t>(reign_->tenure));
    if (watched.end &&
        std::exchange(watched.told, orders.SerializeAsString()) != orders.SerializeAsString()) {
      orders.set_sequence(world().now);
      watched.end->Send(orders);
    }
  }
}

void Master::WriteToStore() {
  std::shared_ptr<Write>& write = reign_->write;
  if (write && (!write->applied || !world().ReachesStore(host()))) return;
  if (write && *write->applied && write->queue) reign_->queue->Stored(*write->queue);
  if (write && *write->applied && write->checkpoints)
    reign_->checkpointer.Stored(*write->checkpoints);
  write.reset();
  Write next = {reign_->tenure, view_.placement_version, !view_.used,
                reign_->placer.Next(*view_.placement, TakeCensus(), now())};
  if (reign_->queue->has_urgent_news() || (world().Chance(8) && reign_->queue->has_news()))
    next.queue = reign_->queue->Record();
  if (world().has_checkpoints) StepCheckpoints(next);
  if (!next.placement && !next.queue && !next.checkpoints) return;
  next.due = world().now + (world().Chance(20) ? world().random.Below(kLeaseTicks) : 0);
  write = world().writes.emplace_back(std::make_shared<Write>(std::move(next)));
}

}  // namespace gradwell::sim
