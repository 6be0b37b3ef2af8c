#include "server/registration.h"

#include "base/log.h"
#include "base/random.h"
#include "membership/keys.h"

namespace gradwell {
namespace {

// A server that was replaced tries its old index first, since it may still hold the only copy of
// those shards. At any other index it starts empty, as a new incarnation.
Claim ClaimIndex(Membership& membership, uint32_t count, std::optional<ServerPlace>& place,
                 Waiter& waiter) {
  const Waiter::Subject subject = [count] {
    return fmt::format("one of the {} indexes to be free; this server is a spare", count);
  };
  std::vector<ServerPlace> candidates;
  if (place) candidates.push_back(*place);
  for (uint32_t index = 0; index < count; ++index) {
    if (!place || index != place->index)
      candidates.push_back({index, count, Incarnation{UniqueNumber()}});
  }
  for (Member self = membership.self();;) {
    const std::shared_ptr<const Roster> seen = membership.roster();
    for (const ServerPlace& candidate : candidates) {
      self.incarnation = candidate.incarnation;
      if (auto claim =
              membership.TryClaim(keys::ServerSeat(candidate.index), *seen, self, waiter)) {
        place = candidate;
        return std::move(*claim);
      }
    }
    membership.AwaitChange(*seen, waiter, subject);
  }
}

}  // namespace

void RunRegisteredServer(Membership& membership, Listener& listener, ServerOptions options,
                         const std::function<void()>& check_interrupt) {
  std::optional<Server> server;
  membership.KeepTrying(check_interrupt, [&] {
    Waiter waiter(std::nullopt, check_interrupt);
    const Settings settings = membership.AwaitSettings(waiter);
    const std::optional<ServerPlace> before = options.place;
    waiter = waiter.Outspoken();
    const Claim claim = ClaimIndex(membership, settings.servers, options.place, waiter);
    options.shard_count = settings.shards;
    if (!server || options.place != before) server.emplace(listener, options);
    Log(LogLevel::kInfo, "serving as server {} of {} in {}, at {}", options.place->index,
        settings.servers, membership.address(), membership.self().address);

    waiter = waiter.Silent();
    membership.Await([&](const Roster& /*roster*/) { return claim.superseded(); }, waiter, {});
    Log(LogLevel::kWarning, "another server has taken index {}", options.place->index);
  });
}

}  // namespace gradwell
