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
  if (state_ == State::kIdle) return std::nullopt;
  if (state_ == State::kReading || !change_) return GetKey{keys::kPlacement};
  Transaction write = {.guards = {tenure_, {keys::kPlacement, revision_}},
                       .puts = {{keys::kPlacement, change_->next.Encode()}}};
  if (!change_->census.used) write.guards.push_back({keys::kUsed});
  return write;
}

void PlacementWriter::OnReply(const StoreReply& reply, Clock::time_point now) {
  Placement stored;
  if (const auto* result = std::get_if<CommitResult>(&reply)) {
    if (result->outcome != CommitResult::Outcome::kApplied) return StartOver();
    stored = change_.value().next;
    revision_ = result->revision;
  } else {
    const Entry entry = std::get<std::optional<Entry>>(reply).value_or(Entry());
    stored = Placement::Decode(entry.value);
    revision_ = entry.modified;
  }
  if (change_ && change_->next == stored) {
    LogChanges(placement_, stored, change_->census);
    change_.reset();
  }
  placement_ = std::move(stored);
  answered_at_ = now;
  state_ = State::kIdle;
}

void PlacementWriter::Decide(Census census, Revision placed_at, Clock::time_point now) {
  constexpr Seconds kJustNow{0.05};
  if (placed_at > revision_) return StartOver();  // A write that was given up has landed.
  std::optional<Placement> next = placer_.Next(placement_, census, now);
  if (!next) return;
  if (now - answered_at_ > kJustNow) return StartOver();
  change_ = {std::move(*next), std::move(census)};
  state_ = State::kWriting;
}

}  // namespace gradwell
