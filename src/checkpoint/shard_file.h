// One snapshot of one shard as a file of chunks. Each is followed by the checksum of the file so
// far, so nothing is used before it is checked, and the file is read only once.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/checksum.h"
#include "checkpoint/checkpoint.h"
#include "shard/snapshot.h"

namespace gradwell {

class ShardFileWriter {
 public:
  ShardFileWriter(FileSystem& files, const std::string& path) : file_(files.Create(path)) {}

  // An END syncs the file.
  void Add(const wire::Chunk& chunk, Bytes bytes);

  uint64_t bytes() const { return bytes_; }
  uint64_t checksum() const { return checksum_.value(); }

 private:
  void Queue(Bytes bytes, size_t padded_size);

  std::unique_ptr<FileSystem::Writer> file_;
  std::string unwritten_;  // Small pieces, which go out together.
  uint64_t bytes_ = 0;
  Checksum checksum_;
};

// Everything throws Damaged.
class ShardFileReader {
 public:
  ShardFileReader(FileSystem& files, StoredFile stored);

  // To be called first.
  wire::ShardHead ReadHead();
  // Returns false at the end, once the whole file is known to be the one that the manifest lists.
  bool NextValues();
  const wire::Chunk& chunk() const { return chunk_; }
  // Padded.
  Bytes bytes() const { return payload_.bytes(); }

 private:
  void ReadChunk();
  Bytes Read(size_t size, Buffer& buffer);
  [[noreturn]] void FailAs(std::string_view fault) const;

  StoredFile stored_;
  std::unique_ptr<FileSystem::Reader> file_;
  uint64_t offset_ = 0;
  Checksum checksum_;
  wire::Chunk chunk_;
  Buffer small_;
  Buffer payload_;
};

// Both run `check_in` between chunks, which may end them by throwing.
void VerifyShardFile(FileSystem& files, const StoredFile& file,
                     const std::function<void()>& check_in);
std::unique_ptr<Shard> LoadShard(FileSystem& files, const Checkpoint& checkpoint, ShardId shard,
                                 MemoryPool& pool, const std::function<void()>& check_in);

}  // namespace gradwell
