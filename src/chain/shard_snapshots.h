#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "chain/replica.h"

namespace gradwell {

// The snapshots that one reactor is taking for a checkpoint, from the master's commands to the
// reports. It has no I/O or clock: its owner takes each file's chunks, writes them, and says how
// that went.
class ShardSnapshots {
 public:
  ShardSnapshots(std::deque<Replica>& replicas, const MemoryPool& pool, const ChainOptions& options)
      : replicas_(&replicas), pool_(&pool), options_(&options) {}

  // Drops whatever is no longer commanded. Throws wire::ProtocolError.
  void Obey(const wire::CheckpointCommands& commands);
  // Freezes the shards that are commanded and can be now, and returns the commands for those. It is
  // worth calling again when the fetcher has news.
  std::vector<wire::SnapshotCommand> Start(Clock::time_point now);
  // Must follow every change of the placement.
  void VoidDisplaced();

  bool IsWanted(FileId file);
  // Returns false if the file is no longer wanted, or has no chunk until the fetcher has news.
  // Otherwise the chunk is with the disk until one of these three is next called for the file. Its
  // last chunk is an END.
  bool Next(FileId file, wire::Chunk& chunk, Buffer& out);
  void OnWritten(FileId file, uint64_t bytes, uint64_t checksum);
  void OnFailed(FileId file, const std::string& why);

  // Until this is true, writes to the shard should wait for the disk.
  bool HasRoom(uint32_t shard) const;
  // While this is true, a request that would commit a parameter should wait.
  bool holds_commits() const { return commits_held_ && *commits_held_ < options_->lease; }
  // Fails a file whose disk has kept updates waiting for a lease, and all once the disk is stuck.
  void Tick(Seconds elapsed);
  bool disk_is_stuck() const { return disk_stall_ > options_->disk_deadline; }
  void AddReports(wire::ServerStatus& status) const;

 private:
  struct Snapshot {
    wire::SnapshotCommand command;
    wire::SnapshotReport report;
    std::optional<Replica::Receipt> receipt;  // From its start, until it is void or has failed.
    std::optional<SnapshotWriter> writer;     // For as long as the shard is frozen.
    size_t max_kept_bytes = 0;
    Seconds blocking{0};
    Fetch rounds;  // For those that its command opens.
  };

  void Freeze(Snapshot& snapshot, Shard& shard) const;
  void Thaw(Snapshot& snapshot);
  void End(Snapshot& snapshot, wire::SnapshotReport::Outcome outcome);
  void FailWith(Snapshot& snapshot, const std::string& why);
  void NoteBackFromDisk(FileId file);
  Snapshot* FindStarted(FileId file);
  Replica::Verdict Check(const Replica::Receipt& receipt) const;

  std::deque<Replica>* replicas_;
  const MemoryPool* pool_;
  const ChainOptions* options_;
  std::pair<int64_t, uint64_t> latest_commands_;  // Their tenure and sequence.
  std::map<uint32_t, Snapshot> snapshots_;        // By shard.
  std::optional<Seconds> commits_held_;           // For how long so far.
  // Those that have a chunk there, whether or not they are still wanted.
  std::set<FileId> at_disk_;
  Seconds disk_stall_{0};  // Since any of them last came back.
};

}  // namespace gradwell
