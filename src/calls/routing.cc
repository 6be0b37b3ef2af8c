#include "calls/routing.h"

#include <map>

namespace gradwell {

Routing Routing::To(const Placement& placement) {
  Routing routing = {.generation = placement.generation};
  std::map<Copy, uint32_t> route_of_reactor;
  for (const Chain& chain : placement.chains) {
    const Copy head = chain.lost() ? Copy() : chain.members.front();
    const auto [route, is_new] = route_of_reactor.try_emplace(head, routing.route_count());
    if (is_new) {
      routing.routes.push_back({head, chain.lost() ? "" : placement.Find(head.server)->address});
      routing.shards_of_route.emplace_back();
    }
    routing.shards_of_route[route->second].push_back(ShardId{routing.shard_count()});
    routing.route_of_shard.push_back(route->second);
    routing.epochs.push_back(chain.epoch);
  }
  return routing;
}

}  // namespace gradwell
