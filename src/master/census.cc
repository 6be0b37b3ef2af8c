#include "master/census.h"

#include "records/keys.h"

namespace gradwell {

Census Census::Of(const Roster& roster, bool steady, const std::string& start) {
  const Settings& settings = roster.settings.value();
  Census census = {settings.shards, settings.replicas, settings.servers,
                   Seconds(settings.lease_seconds)};
  for (const auto& [name, seat] : roster.seats) {
    if (seat.holder && seat.holder->role == roles::kServer)
      census.leaving.insert(seat.holder->incarnation);
  }
  for (uint32_t index = 0; index < settings.servers; ++index) {
    const std::optional<Member>& server = roster.server(index);
    if (!server || roster.seat(keys::LeavingSeat(server->id)).holder) continue;
    census.leaving.erase(server->incarnation);
    census.serving.push_back(
        {server->incarnation, server->address, server->host, server->reactors});
  }
  census.steady = steady;
  census.used = roster.used;
  // What an earlier start prepared is to be prepared again, with this one's flags.
  if (roster.checkpoints.prepared && (roster.checkpoints.start == start || !roster.IsDown())) {
    census.generation = roster.checkpoints.generation;
    census.origin = roster.checkpoints.origin;
  }
  return census;
}

}  // namespace gradwell
