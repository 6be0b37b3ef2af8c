// A shard's state as a run of chunks, taken in bounded memory while updates go on. The head is from
// one moment, and each later chunk overwrites what it covers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shard/shard.h"
#include "spill/fetch.h"
#include "wire/chain.pb.h"

namespace gradwell {

// The shard must outlive it. Without a fetcher, it waits for the rows that are on disk.
class SnapshotWriter {
 public:
  // Each chunk is from whenever it is taken. So a reader that applies the same updates, between the
  // same chunks, ends with the same state: what an update does to values that have not come yet is
  // wrong, and is then replaced. Until the end, each update must be followed by its evictions.
  static SnapshotWriter Live(const Shard& shard, size_t chunk_bytes, Fetcher* fetcher = nullptr);
  // Every chunk is from the moment at which Shard::Freeze() returned the head.
  static SnapshotWriter Frozen(Shard& shard, const wire::ShardHead& head, size_t chunk_bytes,
                               Fetcher* fetcher = nullptr);

  // No update may come before the whole head.
  bool in_head() const { return head_sent_ < head_.size(); }
  bool ended() const { return ended_; }

  // Leaves the chunk's bytes in `out`. Returns false if it has none until the fetcher has news.
  bool Next(wire::Chunk& chunk, Buffer& out);

 private:
  // Returns false when the parameter has no more.
  using TakeValues =
      std::function<bool(ParameterKey, HeldParameter::Cursor&, Fetch&, wire::Chunk&, Buffer&)>;

  SnapshotWriter(const wire::ShardHead& head, size_t chunk_bytes, Fetcher* fetcher,
                 TakeValues take);

  size_t chunk_bytes_;
  TakeValues take_;
  Fetch fetch_;
  std::string head_;
  size_t head_sent_ = 0;
  std::vector<ParameterKey> parameters_;  // Still to be sent; the last is under way.
  HeldParameter::Cursor cursor_;
  bool ended_ = false;
};

// Both take padded bytes, and throw InvalidArgument for a malformed chunk.
class SnapshotReader {
 public:
  // May throw ResourceExhausted too.
  void Take(const wire::Chunk& chunk, Bytes bytes, Shard& shard);
  // Returns the head with its last piece.
  std::optional<wire::ShardHead> TakeHead(const wire::Chunk& chunk, Bytes bytes);

 private:
  std::string head_;
};

}  // namespace gradwell
