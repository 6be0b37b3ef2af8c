#include "chain/shard_snapshots.h"

#include <algorithm>

#include "base/broken_rule.h"
#include "base/fail.h"
#include "wire/parts.h"

namespace gradwell {

// Freezing a second time for a file would forget the changes since the first, which the next
// incremental file must hold.
void ShardSnapshots::Obey(const wire::CheckpointCommands& commands) {
  const std::pair age(commands.tenure(), commands.sequence());
  if (age < latest_commands_) return;
  latest_commands_ = age;
  commits_held_ =
      commands.holds_commits() ? commits_held_.value_or(Seconds(0)) : std::optional<Seconds>();
  for (auto& [shard, snapshot] : snapshots_) {
    const auto is_same = [file = snapshot.command.file()](const wire::SnapshotCommand& command) {
      return command.file() == file;
    };
    if (std::any_of(commands.commands().begin(), commands.commands().end(), is_same)) continue;
    Thaw(snapshot);
    snapshot.command.clear_file();
  }
  std::erase_if(snapshots_, [](const auto& each) { return each.second.command.file() == 0; });
  for (const wire::SnapshotCommand& command : commands.commands()) {
    if (command.shard() >= replicas_->size() || command.file() == 0)
      throw wire::ProtocolError("a command is malformed");
    snapshots_
        .try_emplace(command.shard(),
                     Snapshot{.command = command, .rounds = Fetch(options_->fetcher)})
        .first->second.report.set_file(command.file());
  }
}

std::vector<wire::SnapshotCommand> ShardSnapshots::Start(Clock::time_point now) {
  std::vector<wire::SnapshotCommand> started;
  for (auto& [shard, snapshot] : snapshots_) {
    if (snapshot.receipt || snapshot.report.outcome() != wire::SnapshotReport::UNSPECIFIED)
      continue;
    // More chunks would only pile up behind it.
    if (disk_is_stuck()) {
      FailWith(snapshot,
               fmt::format("its disk has not answered a write for {:.0f} s", disk_stall_.count()));
      continue;
    }
    Replica& replica = (*replicas_)[shard];
    if (snapshot.rounds.is_waiting()) continue;
    if (replica.is_head()) replica.shard()->Want(snapshot.command.rounds(), snapshot.rounds);
    if (snapshot.rounds.Start()) continue;
    snapshot.rounds.Release();
    try {
      snapshot.receipt = replica.LogSnapshot(snapshot.command, now);
    } catch (const wire::Refused& refused) {
      FailWith(snapshot, refused.what());
    }
    if (!snapshot.receipt) continue;
    Freeze(snapshot, *replica.shard());
    started.push_back(snapshot.command);
  }
  return started;
}

void ShardSnapshots::Freeze(Snapshot& snapshot, Shard& shard) const {
  const wire::ShardHead head =
      shard.Freeze(FileId{snapshot.command.file()}, FileId{snapshot.command.base()});
  snapshot.report.set_sealed_term(head.last_drop().term());
  for (const wire::ShardHead::Parameter& parameter : head.parameters()) {
    if (parameter.continued()) snapshot.report.set_continues(true);
    if (parameter.sealed())
      snapshot.report.set_sealed_term(std::max(snapshot.report.sealed_term(), parameter.term()));
  }
  snapshot.report.set_rounds_hash(shard.HashRounds(snapshot.command.horizon()));
  for (const wire::Round& ordered : snapshot.command.rounds()) {
    wire::Round& reached = *snapshot.report.add_rounds() = ordered;
    reached.set_number(shard.rounds().applied(DatasetId{ordered.dataset()}));
  }
  if (snapshot.command.reports_freeze()) snapshot.report.set_outcome(wire::SnapshotReport::FROZEN);
  snapshot.writer = SnapshotWriter::Frozen(shard, head, options_->chunk_bytes, options_->fetcher);
  // Together, the copies of old values take at most half of the memory that is free.
  const size_t sharers =
      2 * options_->reactors * std::max<size_t>(snapshots_.size(), kFilesPerReactor);
  snapshot.max_kept_bytes = std::min(std::max(options_->max_kept_bytes, shard.bytes() / 8),
                                     pool_->free_bytes() / sharers + 1);
}

void ShardSnapshots::Thaw(Snapshot& snapshot) {
  Shard* shard = (*replicas_)[snapshot.command.shard()].shard();
  if (snapshot.writer && shard != nullptr) shard->Thaw();
  snapshot.writer.reset();
}

void ShardSnapshots::End(Snapshot& snapshot, wire::SnapshotReport::Outcome outcome) {
  Thaw(snapshot);
  snapshot.receipt.reset();
  snapshot.report.set_outcome(outcome);
}

void ShardSnapshots::FailWith(Snapshot& snapshot, const std::string& why) {
  End(snapshot, wire::SnapshotReport::FAILED);
  snapshot.report.set_why(why);
}

void ShardSnapshots::NoteBackFromDisk(FileId file) {
  if (at_disk_.erase(file) != 0) disk_stall_ = {};
}

Replica::Verdict ShardSnapshots::Check(const Replica::Receipt& receipt) const {
  return (*replicas_)[Number(receipt.shard)].Check(receipt);
}

void ShardSnapshots::VoidDisplaced() {
  for (auto& each : snapshots_) {
    Snapshot& snapshot = each.second;
    if (snapshot.receipt && Check(*snapshot.receipt) == Replica::Verdict::kVoid)
      End(snapshot, wire::SnapshotReport::VOID);
  }
}

ShardSnapshots::Snapshot* ShardSnapshots::FindStarted(FileId file) {
  for (auto& [shard, snapshot] : snapshots_) {
    if (FileId{snapshot.command.file()} == file && snapshot.receipt) return &snapshot;
  }
  return nullptr;
}

bool ShardSnapshots::IsWanted(FileId file) {
  const Snapshot* const snapshot = FindStarted(file);
  return snapshot != nullptr && snapshot->writer;
}

bool ShardSnapshots::Next(FileId file, wire::Chunk& chunk, Buffer& out) {
  NoteBackFromDisk(file);
  Snapshot* snapshot = FindStarted(file);
  if (snapshot == nullptr || !snapshot->writer || !snapshot->writer->Next(chunk, out)) return false;
  snapshot->blocking = {};
  at_disk_.insert(file);
  if (chunk.kind() == wire::Chunk::END) Thaw(*snapshot);
  return true;
}

void ShardSnapshots::OnWritten(FileId file, uint64_t bytes, uint64_t checksum) {
  NoteBackFromDisk(file);
  Snapshot* snapshot = FindStarted(file);
  if (snapshot == nullptr) return;
  snapshot->report.set_outcome(wire::SnapshotReport::WRITTEN);
  snapshot->report.set_bytes(bytes);
  snapshot->report.set_checksum(checksum);
}

void ShardSnapshots::OnFailed(FileId file, const std::string& why) {
  NoteBackFromDisk(file);
  if (Snapshot* snapshot = FindStarted(file)) FailWith(*snapshot, why);
}

bool ShardSnapshots::HasRoom(uint32_t shard) const {
  const auto found = snapshots_.find(shard);
  return found == snapshots_.end() || !found->second.writer ||
         (*replicas_)[shard].shard()->kept_bytes() < found->second.max_kept_bytes;
}

void ShardSnapshots::Tick(Seconds elapsed) {
  if (commits_held_) *commits_held_ += elapsed;
  if (IsBroken(BrokenRule::kDiskDeadline)) return;
  if (!at_disk_.empty()) disk_stall_ += elapsed;
  for (auto& [shard, snapshot] : snapshots_) {
    if (!HasRoom(shard)) snapshot.blocking += elapsed;
    if (!snapshot.receipt) continue;
    if (snapshot.blocking > options_->lease) {
      FailWith(snapshot,
               fmt::format("writing {} has stood still for {:g} s, and was holding updates up",
                           snapshot.command.path(), options_->lease.count()));
    } else if (disk_is_stuck() && at_disk_.contains(FileId{snapshot.command.file()})) {
      FailWith(snapshot, fmt::format("writing {} has stood still for {:g} s",
                                     snapshot.command.path(), options_->disk_deadline.count()));
    }
  }
}

void ShardSnapshots::AddReports(wire::ServerStatus& status) const {
  for (const auto& each : snapshots_) {
    const Snapshot& snapshot = each.second;
    const bool waits = snapshot.receipt && Check(*snapshot.receipt) != Replica::Verdict::kStable;
    if (snapshot.report.outcome() != wire::SnapshotReport::UNSPECIFIED && !waits)
      *status.add_reports() = snapshot.report;
  }
}

}  // namespace gradwell
