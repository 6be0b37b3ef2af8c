#include "master/server_watch.h"

namespace gradwell {

void ServerWatch::Watch(std::vector<Node> nodes) {
  if (nodes == nodes_) return;
  nodes_ = std::move(nodes);
  std::set<Incarnation> listed;
  for (const Node& node : nodes_) {
    if (!listed.insert(node.incarnation).second || dialers_.contains(node.incarnation)) continue;
    for (Copy each = {node.incarnation}; each.reactor < node.reactors; ++each.reactor)
      Link(node, each);
    KeepDialing(node);
  }
  std::erase_if(links_, [&](const auto& each) { return !listed.contains(each.first.server); });
  std::erase_if(dialers_, [&](const auto& each) { return !listed.contains(each.first); });
  std::erase_if(statuses_, [&](const auto& each) { return !links_.contains(each.first); });
  std::erase_if(dead_, [&](Incarnation server) { return !listed.contains(server); });
  Tick();
}

void ServerWatch::Tick() {
  if (!heartbeats_.Tick(nodes_, Clock::now())) return;
  ++heartbeat_asks_;
  has_more_to_tell_.NotifyAll();
}

void ServerWatch::Command(std::map<Copy, wire::CheckpointCommands> commands) {
  commands_ = std::move(commands);
  has_more_to_tell_.NotifyAll();
}

std::vector<wire::SnapshotReport> ServerWatch::Reports() const {
  std::vector<wire::SnapshotReport> reports;
  for (const auto& [reactor, status] : statuses_)
    reports.insert(reports.end(), status.reports().begin(), status.reports().end());
  return reports;
}

void ServerWatch::Report(Census& census) const {
  census.dead = dead_;
  heartbeats_.Report(census);
  for (const auto& [reactor, status] : statuses_)
    census.facts.insert(census.facts.end(), status.facts().begin(), status.facts().end());
}

std::map<Incarnation, Pulse> ServerWatch::TakePulses(const Roster& roster) {
  std::map<Incarnation, Pulse> pulses = vitals_.Pulses(Clock::now());
  Census census;
  heartbeats_.Report(census);
  for (auto& [server, pulse] : pulses) {
    const ServerHealth health = census.HealthOf(server);
    pulse.disk_is_stuck = health.cannot_read || health.cannot_write;
  }
  vitals_.Keep(
      [&](Incarnation server) { return dialers_.contains(server) || roster.HasShards(server); });
  return pulses;
}

std::map<Incarnation, wire::Usage> ServerWatch::TakeUsage() {
  ++usage_asks_;
  has_more_to_tell_.NotifyAll();
  return vitals_.Usages();
}

void ServerWatch::Link(const Node& node, Copy reactor) {
  wire::Hello hello;
  hello.set_peer(wire::Hello::MASTER);
  hello.set_incarnation(Number(reactor.server));
  hello.set_reactor(reactor.reactor);
  const auto listen = [this, reactor](std::shared_ptr<Duplex> connection) {
    return Listen(reactor, std::move(connection));
  };
  const auto on_break = [this, reactor](bool is_gone) {
    has_more_to_tell_.NotifyAll();
    vitals_.NoteBreak(reactor, is_gone, Clock::now());
    const bool has_died = is_gone && dead_.insert(reactor.server).second;
    if (statuses_.erase(reactor) != 0 || has_died) context_->NoteChange();
  };
  vitals_.Expect(reactor, Clock::now());
  links_.try_emplace(reactor, context_->loop(), Address::Parse(node.address), hello,
                     context_->membership().credentials(), ReactorLink::Handlers{listen, on_break});
}

// Connects again and again. As a server, so that it is let in however many clients there are.
void ServerWatch::KeepDialing(const Node& node) {
  wire::Hello hello;
  hello.set_peer(wire::Hello::SERVER);
  hello.set_incarnation(Number(node.incarnation));
  const auto note = [this, server = node.incarnation](const std::shared_ptr<Duplex>& /*made*/) {
    heartbeats_.NoteNewConnection(server);
    return Sleep(context_->loop(), Seconds(context_->settings().lease_seconds) / 2);
  };
  dialers_.try_emplace(node.incarnation, context_->loop(), Address::Parse(node.address), hello,
                       context_->membership().credentials(),
                       ReactorLink::Handlers{note, [](bool /*is_gone*/) {}});
}

Task<> ServerWatch::Listen(Copy reactor, std::shared_ptr<Duplex> connection) {
  // A firewall can refuse for a live server too.
  if (dead_.erase(reactor.server) != 0) context_->NoteChange();
  Spawn(context_->loop(), "a server", Tell(reactor, connection));
  for (wire::ServerStatus status;;) {
    co_await connection->channel.Receive(status);
    if (status.has_heartbeat()) {
      vitals_.NoteHeartbeat(reactor, Clock::now());
      if (heartbeats_.Hear(reactor, status.heartbeat())) context_->NoteChange();
    } else if (status.has_usage()) {
      vitals_.Hear(reactor, status.usage(), Clock::now());
    } else {
      statuses_[reactor] = status;
      context_->NoteChange();
    }
  }
}

// The first commands on a connection void any that an earlier master left.
Task<> ServerWatch::Tell(Copy reactor, std::shared_ptr<Duplex> connection) {
  uint64_t heartbeats_asked = 0;
  uint64_t usage_asked = 0;
  for (std::string told; connection->open;) {
    wire::CheckpointCommands commands;
    if (commands_.contains(reactor)) commands = commands_.at(reactor);
    commands.set_tenure(Number(context_->store().tenure()));
    if (std::exchange(told, commands.SerializeAsString()) != commands.SerializeAsString()) {
      commands.set_sequence(++commands_sent_);
    } else if (std::exchange(heartbeats_asked, heartbeat_asks_) != heartbeat_asks_) {
      commands.Clear();
      commands.set_asks_heartbeat(true);
    } else if (std::exchange(usage_asked, usage_asks_) != usage_asks_) {
      commands.Clear();
      commands.set_asks_usage(true);
    } else {
      co_await has_more_to_tell_.Wait();
      continue;
    }
    co_await connection->channel.Send(commands);
  }
}

}  // namespace gradwell
