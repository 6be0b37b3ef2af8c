// Where shards live in a cluster of fixed addresses. Clients and servers each work it out.
#pragma once

#include <cstdint>

#include "base/ids.h"

namespace gradwell {

constexpr uint32_t kMaxLaneCount = 256;

constexpr uint32_t ServerOf(ShardId shard, uint32_t server_count) {
  return Number(shard) % server_count;
}

// A lane is one thread of a server, with its shards and its connections.
constexpr uint32_t LaneOf(ShardId shard, uint32_t server_count, uint32_t lane_count) {
  return Number(shard) / server_count % lane_count;
}

}  // namespace gradwell
