#include "master/heartbeats.h"
#include "param/sharding.h"

#include <algorithm>
#include <utility>

namespace gradwell {

bool Heartbeats::Tick(const std::vector<Node>& nodes, Seconds lease, Clock::time_point now) {
  const Seconds elapsed = now - last_tick_.value_or(now);
  last_tick_ = now;
  lease_ = lease;

  std::map<Copy, Lane> before = std::exchange(lanes_, {});
  for (auto& [copy, lane] : before) {
    lane.health.since_answer += elapsed;
    lane.health.silence += std::min(elapsed, lease / 4);
    lane.since_refusal += elapsed;
    if (copy.lane == 0) lane.connection_overdue += std::min(elapsed, lease / 4);
    lane.health.lacks_memory = lane.since_refusal < lease;
  }
  for (const Node& node : nodes) {
    for (Copy lane = {node.incarnation}; lane.lane < node.lanes; ++lane.lane) {
      lanes_.insert(before.extract(lane));
      lanes_.try_emplace(lane);
    }
  }

  if (now < next_ask_) return false;
  next_ask_ = After(now, lease / 5);
  return true;
}

bool Heartbeats::Hear(Copy lane, const wire::Heartbeat& heartbeat) {
  const auto found = lanes_.find(lane);
  if (found == lanes_.end()) return false;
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
  if (const auto found = lanes_.find({server}); found != lanes_.end())
    found->second.connection_overdue = -lease_ / 2;
}

void Heartbeats::Report(Census& census) const {
  census.shard_bytes = shard_bytes_;
  census.health.clear();
  for (const auto& [copy, lane] : lanes_) {
    ServerHealth& server = census.health.try_emplace(copy.server, lane.health).first->second;
    server.has_answered &= lane.health.has_answered;
    server.since_answer =
        std::max({server.since_answer, lane.health.since_answer, lane.connection_overdue});
    server.silence = std::max({server.silence, lane.health.silence, lane.connection_overdue});
    server.cannot_write |= lane.health.cannot_write;
    server.cannot_read |= lane.health.cannot_read;
  }
}

}  // namespace gradwell
