#pragma once

#include <functional>

#include "checkpoint/directory.h"
#include "checkpoint/shard_file.h"
#include "support/memory_file_system.h"
#include "support/updater.h"

namespace gradwell {

// A cluster of one shard with no processes, and its checkpoints on a disk in memory.
struct OneShard {
  static constexpr const char* kFileName = "/shard-0000-0000000000000001";

  explicit OneShard(uint64_t seed = 1) : updater(seed), random(seed) {}

  // Takes the steps that a master and a server take. `between_chunks` may push.
  const Checkpoint& Write(
      bool incremental, const std::function<void()>& between_chunks = [] {}) {
    directory.DiscardUnfinished();
    CheckpointDirectory::Draft draft = directory.Begin(static_cast<uint32_t>(random.Next()));
    std::vector<StoredFile> files = incremental ? latest.shards.at(0) : std::vector<StoredFile>();
    const FileId id{random.Next()};
    const wire::ShardHead head = shard.Freeze(id, incremental ? files.back().id : FileId::kNone);
    const auto continues = [](const auto& parameter) { return parameter.continued(); };
    if (std::none_of(head.parameters().begin(), head.parameters().end(), continues)) files.clear();

    SnapshotWriter snapshot = SnapshotWriter::Frozen(shard, head, chunk_bytes);
    ShardFileWriter file(disk, draft.path() + kFileName);
    Buffer bytes;
    for (wire::Chunk chunk; !snapshot.ended(); between_chunks()) {
      snapshot.Next(chunk, bytes);
      file.Add(chunk, bytes.bytes());
    }
    shard.Thaw();
    files.push_back({draft.path() + kFileName, id, file.bytes(), file.checksum()});
    const Checkpoint written = {.path = draft.path(), .shards = {files}};
    draft.Commit(written);
    return latest = written;
  }

  std::unique_ptr<Shard> Load(const std::string& path) {
    return LoadShard(disk, Checkpoint::Read(disk, path), ShardId{0}, pool, [] {});
  }

  MemoryFileSystem disk;
  const CheckpointDirectory directory{disk, "/checkpoints"};
  MemoryPool pool;
  Shard shard{ShardId{0}, 1, pool};
  Updater updater;
  Random random;
  size_t chunk_bytes = 4 * kKiB;
  Checkpoint latest;
};

}  // namespace gradwell
