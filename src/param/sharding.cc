#include "param/sharding.h"

namespace gradwell {
namespace {

size_t RowWidthOf(const Spec& spec) {
  const bool has_rows =
      spec.rule.kind == RuleKind::kRowwiseAdagrad && spec.shape.size() > 1 && spec.elements() > 0;
  return has_rows ? static_cast<size_t>(spec.shape.back()) : 1;
}

}  // namespace

BlockLayout::BlockLayout(const Spec& spec, uint32_t shard_count)
    : shard_count_(shard_count),
      first_shard_(Fnv1a32(spec.name) % shard_count),
      row_width_(RowWidthOf(spec)),
      total_bytes_(spec.bytes()),
      block_bytes_(kBlockBytes - kBlockBytes % (row_width_ * DTypeSize(spec.dtype))),
      block_count_(static_cast<uint32_t>(DivideUp(total_bytes_, block_bytes_))) {}

std::vector<ShardId> HoldersOf(const Spec& spec, uint32_t shard_count) {
  const BlockLayout layout(spec, shard_count);
  std::vector<ShardId> holders;
  for (uint32_t i = 0; i < shard_count; ++i) {
    const ShardId shard{i};
    if (spec.is_table || shard == kCatalogueShard ||
        layout.FirstBlockOf(shard) < layout.block_count()) {
      holders.push_back(shard);
    }
  }
  return holders;
}

}  // namespace gradwell
