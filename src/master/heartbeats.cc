#include "master/heartbeats.h"
#include "base/broken_rule.h"
#include "param/sharding.h"

#include <algorithm>
#include <utility>

namespace gradwell {

bool Heartbeats::Tick(const std::vector<Node>& nodes, Seconds lease, Clock::time_point now) {
  const Seconds elapsed = now - last_tick_.value_or(now);
  last_tick_ = now;
  lease_ = lease;

  std::map<Copy, Reactor> before = std::exchange(reactors_, {});
  for (auto& [copy, reactor] : before) {
    reactor.health.since_answer += elapsed;
    reactor.health.silence += std::min(elapsed, lease / 4);
    reactor.since_refusal += elapsed;
    if (copy.reactor == 0) reactor.connection_overdue += std::min(elapsed, lease / 4);
    reactor.health.lacks_memory = reactor.since_refusal < lease;
  }
  for (const Node& node : nodes) {
    for (Copy reactor = {node.incarnation}; reactor.reactor < node.reactors; ++reactor.reactor) {
      reactors_.insert(before.extract(reactor));
      reactors_.try_emplace(reactor);
    }
  }

  if (now < next_ask_) return false;
  next_ask_ = After(now, lease / 5);
  return true;
}

bool Heartbeats::Hear(Copy reactor, const wire::Heartbeat& heartbeat) {
  const auto found = reactors_.find(reactor);
  if (found == reactors_.end()) return false;
  auto& [health, memory_refusals, since_refusal, connection_overdue] = found->second;
  const bool is_first = !health.has_answered;
  if (!is_first && heartbeat.memory_refusals() > memory_refusals) since_refusal = {};
  memory_refusals = heartbeat.memory_refusals();
  health = {.memory_limit_bytes = heartbeat.memory_limit_bytes(),
            .lacks_memory = health.lacks_memory,
            .cannot_write = heartbeat.cannot_write(),
            .cannot_read = heartbeat.cannot_read()};
  for (const auto& [shard, bytes] : heartbeat.shard_bytes()) {
    if (shard < kMaxShardCount) shard_bytes_[shard] = bytes;
  }
  return is_first;
}

void Heartbeats::NoteNewConnection(Incarnation server) {
  if (const auto found = reactors_.find({server}); found != reactors_.end())
    found->second.connection_overdue = -lease_ / 2;
}

void Heartbeats::Report(Census& census) const {
  if (!IsBroken(BrokenRule::kHeadroom)) census.shard_bytes = shard_bytes_;
  census.health.clear();
  if (IsBroken(BrokenRule::kHeartbeats)) return;
  for (const auto& [copy, reactor] : reactors_) {
    ServerHealth& server = census.health.try_emplace(copy.server, reactor.health).first->second;
    server.has_answered &= reactor.health.has_answered;
    server.since_answer =
        std::max({server.since_answer, reactor.health.since_answer, reactor.connection_overdue});
    server.silence = std::max({server.silence, reactor.health.silence, reactor.connection_overdue});
    server.cannot_write |= reactor.health.cannot_write;
    server.cannot_read |= reactor.health.cannot_read;
  }
}

}  // namespace gradwell
