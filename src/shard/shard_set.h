#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/memory_pool.h"
#include "shard/answers.h"
#include "shard/shard.h"

namespace gradwell {

// The shards that one server thread owns. No other thread touches them, so they need no locks.
class ShardSet {
 public:
  explicit ShardSet(uint32_t shard_count) : shards_(shard_count) {}

  // Starts to hold the shard, empty.
  void Add(ShardId id, MemoryPool& pool);

  // Runs the request and leaves its reply, which may be a refusal, in `answers`. Throws
  // wire::ProtocolError, before running any of it, if the request does not match its payload.
  void Execute(const wire::Request& request, Bytes payload, Answers& answers);

 private:
  std::vector<std::optional<Shard>> shards_;
};

}  // namespace gradwell
