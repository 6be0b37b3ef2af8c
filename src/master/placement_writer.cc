#include "master/placement_writer.h"

#include "base/log.h"
#include "records/keys.h"

namespace gradwell {
namespace {

void LogChanges(const Placement& before, const Placement& after, const Census& census) {
  if (before.restoring() && !after.restoring()) Log(LogLevel::kInfo, "restored {}", after.origin);
  if (before.chains_without_room == 0 && after.chains_without_room > 0) {
    Log(LogLevel::kWarning,
        "some shards stay short of a copy, since no server has the memory for it");
  }
  if (before.generation != after.generation) return;
  for (const Node& node : before.nodes) {
    if (after.Find(node.incarnation) != nullptr) continue;
    const bool planned =
        census.leaving.contains(node.incarnation) && !census.dead.contains(node.incarnation);
    Log(planned ? LogLevel::kInfo : LogLevel::kWarning, "the server at {} {}", node.address,
        planned                                  ? "has handed over its shards"
        : census.dead.contains(node.incarnation) ? "has died, and is out of its chains"
                                                 : "does not answer, and is out of its chains");
  }
  if (const std::optional<ShardId> lost = after.FirstLost();
      lost && census.used && !before.FirstLost()) {
    Log(LogLevel::kError, "every copy of shard {} is lost", Number(*lost));
  }
}

}  // namespace

std::optional<StoreRequest> PlacementWriter::request() const {
  if (is_reading()) return GetKey{keys::kPlacement};
  if (const auto* writing = std::get_if<Writing>(&state_)) return writing->commit.request();
  return std::nullopt;
}

void PlacementWriter::OnReply(const StoreReply& reply) {
  if (is_reading()) {
    const auto& stored = std::get<std::optional<Entry>>(reply);
    placement_ = stored ? Placement::Decode(stored->value) : Placement();
    revision_ = stored ? stored->modified : Revision::kNone;
    state_ = Idle();
    return;
  }
  auto& writing = std::get<Writing>(state_);
  const std::optional<CommitResult> result = writing.commit.OnReply(reply);
  if (!result) return;
  if (result->outcome != CommitResult::Outcome::kApplied) return StartOver();
  LogChanges(placement_, writing.next, writing.census);
  placement_ = std::move(writing.next);
  revision_ = result->revision;
  state_ = Idle();
}

void PlacementWriter::Decide(Census census, Clock::time_point now) {
  std::optional<Placement> next = placer_.Next(placement_, census, now);
  if (!next) return;
  Transaction write = {.guards = {tenure_, {keys::kPlacement, revision_}},
                       .puts = {{keys::kPlacement, next->Encode()}}};
  if (!census.used) write.guards.push_back({keys::kUsed});
  state_ = Writing{ConfirmedCommit(std::move(write)), std::move(*next), std::move(census)};
}

}  // namespace gradwell
