#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/memory_pool.h"
#include "param/sharding.h"
#include "param/spec.h"

namespace gradwell {

// One shard's blocks of one tensor, with their optimizer state. Blocks start as zeros.
// Each method throws InvalidArgument, and changes nothing, for a block that is not here or an array
// of the wrong size.
class TensorBlocks {
 public:
  TensorBlocks(const Spec& spec, ShardId shard, uint32_t shard_count, MemoryPool& pool);

  // The block's own memory, valid for as long as this object.
  Bytes Read(uint32_t block) const;
  // Sets the weights, and keeps the optimizer's state.
  void Assign(uint32_t block, Bytes values);
  // Takes one step of the rule. Integers are added instead, and wrap around.
  void Push(uint32_t block, const Rule& rule, Bytes gradients);

  struct Block {
    MemoryPool::Slab record;  // The weights, then the state.
    size_t record_bytes;
    uint32_t number;
    uint64_t steps = 0;
  };
  const std::vector<Block>& blocks() const { return blocks_; }
  // Sets all that Block holds. The record may be followed by padding.
  void Restore(uint32_t block, Bytes record, uint64_t steps);

 private:
  size_t IndexOf(uint32_t block) const;
  Block& BlockFor(uint32_t block, Bytes input);

  DType dtype_;
  BlockLayout layout_;
  uint32_t first_block_;
  uint32_t shard_count_;
  std::vector<Block> blocks_;
};

}  // namespace gradwell
