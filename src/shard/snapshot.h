// A shard's state as a run of chunks, taken in bounded memory while updates go on.
//
// The head is from one moment. Each later chunk is from whenever it is taken, and overwrites what
// it covers. So a reader that applies the same updates, between the same chunks, ends with the same
// state: what an update does to values that have not come yet is wrong, and is then replaced.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shard/shard.h"
#include "wire/chain.pb.h"

namespace gradwell {

class SnapshotWriter {
 public:
  // The shard must outlive this.
  SnapshotWriter(const Shard& shard, size_t chunk_bytes);

  // No update may come before the whole head.
  bool in_head() const { return head_sent_ < head_.size(); }
  bool ended() const { return ended_; }

  // Returns the chunk's bytes, which are valid until the next call or update.
  Bytes Next(wire::Chunk& chunk);

 private:
  const Shard* shard_;
  size_t chunk_bytes_;
  std::string head_;
  size_t head_sent_ = 0;
  std::vector<ParameterKey> parameters_;  // Still to be sent; the last is under way.
  HeldParameter::Cursor cursor_;
  Buffer values_;
  bool ended_ = false;
};

class SnapshotReader {
 public:
  // Fills an empty shard. Throws InvalidArgument for a malformed chunk, and ResourceExhausted.
  void Take(const wire::Chunk& chunk, Bytes bytes, Shard& shard);

 private:
  std::string head_;
};

}  // namespace gradwell
