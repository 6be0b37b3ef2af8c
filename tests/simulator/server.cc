#include "simulator/server.h"

namespace gradwell::sim {

Server::Server(World& world, Incarnation self)
    : Process(world, self),
      member_(world, self, roles::kServer),
      pool_(world.memory_limit ? &own_pool_.emplace(*world.memory_limit) : world.pool) {
  for (uint32_t lane = 0; lane < world.lanes; ++lane)
    lanes_.emplace_back(world, Copy{self, lane}, *pool_);
  network().Listen(host(), self);
}

void Server::Run() {
  if (has_exited_) return;
  const bool ticks = std::exchange(last_tick_, world().now) != world().now;
  if (ticks) FollowStore();
  for (auto& [hello, end] : network().Accept(host())) {
    lanes_[hello.lane()].peers.push_back({hello.peer(), std::move(end), UpstreamId{++peers_}});
  }
  for (Lane& lane : lanes_) {
    if (ticks) lane.shards.Tick(moment());
    lane.peers.remove_if([&](Peer& peer) { return !Serve(lane, peer); });
    for (auto& [successor, end] : lane.successors) ServeSuccessor(lane, successor, end);
    if (!world().stuck_disks.contains(host())) lane.shards.NoteLoadProgress();
    for (const wire::Order& order : lane.shards.snapshots().Start(now()))
      lane.writing.push_back({order});
    lane.writing.remove_if(
        [&](Writing& writing) { return !Write(lane.shards.snapshots(), writing); });
    lane.shards.TakeRetired();
    if (placement_ && placement_->restoring()) Load(lane);
  }
}

bool Server::Terminate() {
  if (terminated_at_) return false;
  terminated_at_ = world().now;
  return true;
}

void Server::FollowStore() {
  if (!member_.Run()) {
    has_exited_ = terminated_at_.has_value();
    return;
  }
  if (terminated_at_ && !member_.is_bidding()) HandOver();
  if (!has_exited_) KeepSeats();
  if (member_.roster().placement != placement_) FollowPlacement();
}

void Server::KeepSeats() {
  for (;;) {
    if (const std::optional<Revision> tenure = member_.AdvanceBid()) seats_.OnClaimed(*tenure);
    if (member_.is_bidding()) return;
    const ServerSeats::Action action = seats_.Next(member_.roster());
    if (const auto* claim = std::get_if<ServerSeats::Claim>(&action)) {
      member_.Bid(claim->seat);
    } else if (const auto* release = std::get_if<ServerSeats::Release>(&action)) {
      member_.Release(release->seat, release->tenure);
    } else {
      return;
    }
  }
}

void Server::HandOver() {
  constexpr Tick kGracePeriod = 10 * kLeaseTicks;
  const Roster& roster = member_.roster();
  has_exited_ = !std::exchange(is_handing_over_, true)
                    ? !seats_.BeginHandover(roster, now())
                    : seats_.CheckHandover(roster, now()) != ServerSeats::Handover::kUnderWay ||
                          world().now > terminated_at_.value() + kGracePeriod;
  if (has_exited_) member_.Leave();
}

void Server::FollowPlacement() {
  placement_ = member_.roster().placement;
  for (Lane& lane : lanes_) {
    lane.shards.Follow(placement_->chains);
    const std::set<Copy> wanted = lane.shards.Successors();
    std::erase_if(lane.successors, [&](const auto& each) { return !wanted.contains(each.first); });
    for (const Copy& successor : wanted) lane.successors[successor];
  }
}

bool Server::Serve(Lane& lane, Peer& peer) {
  if (peer.kind == wire::Hello::CLIENT) return ServeClient(lane, peer);
  if (peer.kind == wire::Hello::SERVER) {
    while (const SharedPayload payload = peer.end.Receive(frame_.steps))
      lane.shards.OnSteps(peer.id, frame_.steps, payload);
    if (lane.shards.NextAcks(peer.id, acks_)) peer.end.Send(acks_);
    return !peer.end.broken();
  }
  for (wire::Orders orders; peer.end.Receive(orders);) {
    if (orders.asks_heartbeat()) {
      wire::Facts answer;
      *answer.mutable_heartbeat() = lane.shards.Heartbeat();
      peer.end.Send(answer);
    } else {
      lane.shards.snapshots().Obey(orders);
    }
  }
  if (const wire::Facts facts = lane.shards.Facts(); facts.SerializeAsString() != peer.facts_told) {
    peer.facts_told = facts.SerializeAsString();
    peer.end.Send(facts);
  }
  return !peer.end.broken();
}

bool Server::ServeClient(Lane& lane, Peer& peer) {
  if (peer.receipts.empty()) {
    if (!peer.payload) peer.payload = peer.end.Receive(peer.request);
    if (!peer.payload) return !peer.end.broken();
    if (!lane.shards.HasRoomFor(peer.request)) return !peer.end.hung_up();
    lane.shards.Execute(peer.request, std::exchange(peer.payload, nullptr), answers_, moment(),
                        peer.receipts);
    peer.reply = answers_.reply();
    wire::Pieces(answers_.payload())
        .CopyAllTo(peer.answers.Resize(answers_.payload().size()).data());
  }
  const Replica::Verdict verdict = lane.shards.Check(peer.receipts);
  if (verdict == Replica::Verdict::kStable) {
    wire::Pieces payload;
    payload.Add(peer.answers.bytes());
    peer.end.Send(peer.reply, payload);
    peer.receipts.clear();
  }
  return verdict != Replica::Verdict::kVoid;
}

void Server::ServeSuccessor(Lane& lane, const Copy& successor, std::optional<End>& end) {
  if (!end) {
    wire::Hello hello;
    hello.set_peer(wire::Hello::SERVER);
    hello.set_incarnation(Number(successor.server));
    hello.set_lane(successor.lane);
    end = network().Dial(host(), HostOf(successor.server), hello);
  }
  while (end && end->Receive(acks_)) lane.shards.OnAcks(acks_);
  if (!end || end->broken()) {
    end.reset();
    return lane.shards.OnDisconnect(successor);
  }
  // Sometimes later, so that the server can die between applying an update and passing it on.
  while (!world().Chance(3) && lane.shards.NextSteps(successor, frame_))
    end->Send(frame_.steps, frame_.payload);
}

// A few chunks at a time, so that updates come between them.
bool Server::Write(ShardSnapshots& snapshots, Writing& writing) {
  const FileId id{writing.order.file()};
  if (world().stuck_disks.contains(host())) {
    wire::Chunk chunk;
    return std::exchange(writing.is_stuck, true) || snapshots.Next(id, chunk, chunk_bytes_);
  }
  if (writing.is_stuck) {
    snapshots.OnFailed(id, "the disk gave up");
    return false;
  }
  try {
    ShardFileWriter& file =
        writing.file ? *writing.file : writing.file.emplace(world().disk, writing.order.path());
    for (wire::Chunk chunk; !world().Chance(4);) {
      if (!snapshots.Next(id, chunk, chunk_bytes_)) return false;
      file.Add(chunk, chunk_bytes_.bytes());
      if (chunk.kind() == wire::Chunk::END) snapshots.OnWritten(id, file.bytes(), file.checksum());
    }
    return true;
  } catch (const Error& error) {
    snapshots.OnFailed(id, error.what());
    return false;
  }
}

// No disk here damages a file, so whatever a load throws is a fault of Gradwell's, unless it is for
// memory. But a server that is behind may be loading a checkpoint that has since been deleted.
void Server::Load(Lane& lane) {
  if (world().stuck_disks.contains(host())) return;
  if (placement_->generation != world().store.roster()->checkpoints.generation ||
      !world().store.placement().restoring())
    return;
  for (uint32_t shard = 0; shard < world().shards; ++shard) {
    Replica& replica = lane.shards.At(shard);
    const std::optional<Epoch> founded = replica.awaited_load();
    if (!founded || !world().Chance(4)) continue;
    try {
      replica.OnLoaded(*founded,
                       LoadShard(world().disk, Checkpoint::Read(world().disk, placement_->origin),
                                 ShardId{shard}, *pool_, [] {}));
    } catch (const ResourceExhausted& error) {
      replica.OnCannotLoad(*founded, error.what());
    }
  }
}

uint64_t Server::Digest(uint32_t lane, ShardId shard, ParameterKey key) {
  wire::Request request;
  request.add_sections()->set_shard(Number(shard));
  wire::Part& part = *request.mutable_sections(0)->add_parts();
  part.set_action(wire::GET_DIGEST);
  part.set_parameter(Number(key));
  part.set_reply_bytes(sizeof(uint64_t));
  ShardSet::Receipts receipts;
  lanes_[lane].shards.Execute(request, std::make_shared<Buffer>(), answers_, moment(), receipts);
  return answers_.payload().empty()
             ? 0
             : *static_cast<const uint64_t*>(answers_.payload().remaining()[0].iov_base);
}

}  // namespace gradwell::sim
