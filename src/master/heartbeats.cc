#include "master/heartbeats.h"
#include "base/broken_rule.h"
#include "param/sharding.h"

#include <algorithm>
#include <utility>

namespace gradwell {

bool Heartbeats::Tick(const std::vector<Node>& nodes, Clock::time_point now) {
  constexpr int kCalmLeases = 60;
  const Seconds elapsed = now - last_tick_.value_or(now);
  const Seconds watched = std::min(elapsed, failover_ / 4);
  last_tick_ = now;
  std::map<Copy, Reactor> reactors = std::exchange(reactors_, {});
  for (auto& [copy, reactor] : reactors) {
    reactor.health.since_answer += elapsed;
    reactor.health.silence += watched;
    reactor.since_refusal += elapsed;
    reactor.health.lacks_memory = reactor.since_refusal < lease_;
  }
  std::map<Incarnation, Server> servers = std::exchange(servers_, {});
  for (auto& [incarnation, server] : servers) {
    server.connection_overdue += watched;
    if ((server.calm += elapsed) < kCalmLeases * lease_) continue;
    server.false_alarms = std::max(server.false_alarms - 1, 0);
    server.calm = {};
  }
  for (const Node& node : nodes) {
    servers_.insert(servers.extract(node.incarnation));
    servers_.try_emplace(node.incarnation);
    for (Copy reactor = {node.incarnation}; reactor.reactor < node.reactors; ++reactor.reactor) {
      reactors_.insert(reactors.extract(reactor));
      reactors_.try_emplace(reactor);
    }
  }
  if (now < next_ask_) return false;
  next_ask_ = After(now, failover_ / 5);
  return true;
}

bool Heartbeats::Hear(Copy reactor, const wire::Heartbeat& heartbeat) {
  const auto found = reactors_.find(reactor);
  if (found == reactors_.end()) return false;
  auto& [health, memory_refusals, since_refusal] = found->second;
  const bool is_news = !health.has_answered || health.silence > failover_;
  // After a whole lease it would have lost its shards in any case.
  if (Server& server = servers_.at(reactor.server);
      health.has_answered && PatienceWith(server) < health.silence && health.silence < lease_) {
    ++server.false_alarms;
    server.calm = {};
  }
  if (health.has_answered && heartbeat.memory_refusals() > memory_refusals) since_refusal = {};
  memory_refusals = heartbeat.memory_refusals();
  health = {.memory_limit_bytes = heartbeat.memory_limit_bytes(),
            .lacks_memory = health.lacks_memory,
            .cannot_write = heartbeat.cannot_write(),
            .cannot_read = heartbeat.cannot_read()};
  for (const auto& [shard, bytes] : heartbeat.shard_bytes()) {
    if (shard < kMaxShardCount) shard_bytes_[shard] = bytes;
  }
  return is_news;
}

void Heartbeats::NoteNewConnection(Incarnation server) {
  if (const auto found = servers_.find(server); found != servers_.end())
    found->second.connection_overdue = -lease_ / 2;
}

void Heartbeats::Report(Census& census) const {
  if (!IsBroken(BrokenRule::kHeadroom)) census.shard_bytes = shard_bytes_;
  census.health.clear();
  if (IsBroken(BrokenRule::kHeartbeats)) return;
  for (const auto& [copy, reactor] : reactors_) {
    const ServerHealth& own = reactor.health;
    const Server& server = servers_.at(copy.server);
    ServerHealth& whole = census.health.try_emplace(copy.server, own).first->second;
    whole.has_answered &= own.has_answered;
    whole.since_answer =
        std::max({whole.since_answer, own.since_answer, server.connection_overdue});
    whole.silence = std::max({whole.silence, own.silence, server.connection_overdue});
    whole.is_prompt &= own.has_answered && own.since_answer < failover_ / 2;
    whole.is_suspect |= own.has_answered && own.silence > PatienceWith(server);
    whole.cannot_write |= own.cannot_write;
    whole.cannot_read |= own.cannot_read;
  }
}

}  // namespace gradwell
