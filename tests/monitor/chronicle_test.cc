#include "monitor/chronicle.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace gradwell {
namespace {

// No server is listed in the roster, as just after the store has been down for a lease.
TEST(Chronicle, AnExpiredLeaseAloneCostsNoCopy) {
  const Copy first = {Incarnation{1}};
  const Copy second = {Incarnation{2}};
  const Copy third = {Incarnation{3}};
  const Placement placement = {
      .nodes = {{first.server}, {second.server}, {third.server}},
      .chains = {
          {.members = {first, second}}, {.members = {second, third}}, {.members = {third, first}}}};
  const Roster roster = {.settings = Settings{.servers = 3, .shards = 3},
                         .placement = std::make_shared<Placement>(placement)};
  Chronicle chronicle({}, "master", 0);
  const auto missing_with = [&](std::map<Incarnation, Pulse> servers) -> std::string {
    chronicle.See({.roster = std::make_shared<Roster>(roster), .servers = std::move(servers)});
    const auto& events = chronicle.timeline().events();
    const auto found = std::ranges::find(events, "copies", &Incident::kind);
    return found == events.end() ? "" : found->text;
  };
  EXPECT_EQ(missing_with({}), "");
  EXPECT_EQ(missing_with({{third.server, {.since_death = Seconds(1)}}}),
            "2 copies of shards went missing");
}

}  // namespace
}  // namespace gradwell
