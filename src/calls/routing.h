#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "records/placement.h"

namespace gradwell {

// One reactor of one server, and so one connection of a session.
struct Route {
  Copy reactor;
  std::string address;  // Empty for the route of shards that no server holds.
};

// The way to each shard's head, in one placement.
struct Routing {
  std::vector<Route> routes;
  std::vector<std::vector<ShardId>> shards_of_route;
  std::vector<uint32_t> route_of_shard;
  std::vector<Epoch> epochs;
  Generation generation{};

  static Routing To(const Placement& placement);

  uint32_t shard_count() const { return static_cast<uint32_t>(route_of_shard.size()); }
  uint32_t route_count() const { return static_cast<uint32_t>(routes.size()); }
};

}  // namespace gradwell
