#include "client/row_batch.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/mix.h"
#include "param/copy_row.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

constexpr size_t kPrefetchRows = 16;

}  // namespace

// A counting sort, which keeps input order within each shard.
void RowBatch::GroupByShard(std::span<const uint64_t> ids, size_t dim, uint32_t shard_count) {
  static_assert(kMaxShardCount <= UINT16_MAX);
  dim_ = dim;
  cursors_.assign(shard_count, 0);
  uint32_t* const cursors = cursors_.data();
  const auto shards = AsMutable<uint16_t>(shards_.Resize(ids.size() * sizeof(uint16_t)));
  for (size_t i = 0; i < ids.size(); ++i) {
    shards[i] = static_cast<uint16_t>(ShardOfRow(ids[i], shard_count));
    ++cursors[shards[i]];
  }
  groups_.clear();
  size_t total = 0;
  for (uint32_t& cursor : cursors_) {
    groups_.push_back({total, std::exchange(cursor, total)});
    total += RoundUp(groups_.back().entry_count, kAlignedRows);
  }
  rows_.Resize(total * dim * sizeof(float));
  const auto sorted_ids = AsMutable<uint64_t>(ids_.Resize(total * sizeof(uint64_t)));
  const auto sorted = AsMutable<Entry>(entries_.Resize(total * sizeof(Entry)));
  for (uint32_t i = 0; i < ids.size(); ++i) {
    const uint32_t place = cursors[shards[i]]++;
    sorted[place].position = i;
    sorted_ids[place] = ids[i];
  }
}

void RowBatch::MergeDuplicates(ShardId shard) {
  Group& group = groups_[Number(shard)];
  if (group.entry_count == 0) return;
  // Mostly empty, so that the probe's branch is predictable. Zero marks a free slot.
  seen_.assign(
      std::bit_ceil(std::min<size_t>(16 * group.entry_count, 2 * group.entry_count + 4096)), 0);
  uint32_t* const seen = seen_.data();
  const size_t mask = seen_.size() - 1;
  uint64_t* const distinct = &AsMutable<uint64_t>(ids_.bytes())[group.first];
  const uint64_t* next = distinct;
  uint32_t count = 0;
  for (Entry& entry : entries(shard)) {
    const uint64_t id = *next++;
    size_t slot = Mix64(id) & mask;
    while (seen[slot] != 0 && distinct[seen[slot] - 1] != id) slot = (slot + 1) & mask;
    if (seen[slot] == 0) {
      distinct[count] = id;
      seen[slot] = ++count;
    }
    entry.row = seen[slot] - 1;
  }
  group.row_count = count;
  std::fill(distinct + count, distinct + RoundUp(count, kAlignedRows), 0);
}

std::span<const uint64_t> RowBatch::ids(ShardId shard) const {
  const Group& group = groups_[Number(shard)];
  return As<uint64_t>(ids_.bytes()).subspan(group.first, group.row_count);
}

std::span<float> RowBatch::rows(ShardId shard) const {
  const Group& group = groups_[Number(shard)];
  return AsMutable<float>(rows_.bytes()).subspan(group.first * dim_, group.row_count * dim_);
}

std::span<RowBatch::Entry> RowBatch::entries(ShardId shard) const {
  const Group& group = groups_[Number(shard)];
  return AsMutable<Entry>(entries_.bytes()).subspan(group.first, group.entry_count);
}

void RowBatch::Gather(ShardId shard, std::span<const float> values, Duplicates duplicates) {
  const size_t dim = dim_;
  float* const merged = rows(shard).data();
  const std::span<const Entry> sources = entries(shard);
  uint32_t filled = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    const float* ahead =
        &values[sources[std::min(i + kPrefetchRows, sources.size() - 1)].position * dim];
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + dim - 1);
    const float* from = &values[sources[i].position * dim];
    float* to = merged + sources[i].row * dim;
    const bool first = sources[i].row == filled;
    if (first) ++filled;
    if (first || duplicates == Duplicates::kKeepLast) {
      CopyRow(from, dim, to);
    } else {
      for (size_t j = 0; j < dim; ++j) to[j] += from[j];
    }
  }
}

void RowBatch::Scatter(ShardId shard, std::span<float> out) const {
  const size_t dim = dim_;
  const float* const merged = rows(shard).data();
  const std::span<const Entry> targets = entries(shard);
  for (size_t i = 0; i < targets.size(); ++i) {
    const size_t ahead = targets[std::min(i + kPrefetchRows, targets.size() - 1)].position;
    __builtin_prefetch(&out[ahead * dim], /*rw=*/1);
    CopyRow(merged + targets[i].row * dim, dim, &out[targets[i].position * dim]);
  }
}

}  // namespace gradwell
