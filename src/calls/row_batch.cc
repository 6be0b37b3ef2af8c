#include "calls/row_batch.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/bytes.h"
#include "param/copy_row.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

constexpr size_t kPrefetchRows = 16;

}  // namespace

void RowBatch::Assign(std::span<const uint64_t> ids, size_t dim, uint32_t shard_count) {
  dim_ = dim;
  borrowed_ = nullptr;
  static_assert(kMaxShardCount <= UINT16_MAX);
  thread_local Buffer scratch;
  const auto shards = AsMutable<uint16_t>(scratch.Resize(ids.size() * sizeof(uint16_t)));
  starts_.assign(shard_count + 1, 0);
  uint32_t* const cursors = starts_.data() + 1;
  for (size_t i = 0; i < ids.size(); ++i)
    shards[i] = static_cast<uint16_t>(ShardOfRow(ids[i], shard_count));
  for (const uint16_t shard : shards) ++cursors[shard];
  std::exclusive_scan(cursors, cursors + shard_count, cursors, uint32_t{0});
  ids_.resize(ids.size());
  positions_.resize(ids.size());
  for (uint32_t i = 0; i < ids.size(); ++i) {
    const uint32_t place = cursors[shards[i]]++;
    ids_[place] = ids[i];
    positions_[place] = i;
  }
  merged_.assign(shard_count, {});
  first_positions_.assign(ids.size(), kEnd);
  next_positions_.resize(ids.size());
}

bool RowBatch::HasIds(ShardId shard) const {
  return is_borrowed() ? borrowed_->RangeOf(shard).count > 0
                       : starts_[Number(shard) + 1] > starts_[Number(shard)];
}

IdRange RowBatch::Merge(ShardId shard) {
  if (is_borrowed()) return borrowed_->RangeOf(shard);
  IdRange& range = merged_[Number(shard)];
  const uint32_t first = starts_[Number(shard)];
  const uint32_t size = starts_[Number(shard) + 1] - first;
  if (range.count > 0 || size == 0) return range;
  thread_local Buffer scratch;
  uint32_t* const places = AsMutable<uint32_t>(scratch.Resize(size * sizeof(uint32_t))).data();
  range = {first, MergeDuplicates({&ids_[first], size}, places)};
  for (uint32_t i = size; i-- > 0;) {
    const uint32_t position = positions_[first + i];
    next_positions_[position] = std::exchange(first_positions_[first + places[i]], position);
  }
  return range;
}

void RowBatch::Borrow(const DistinctIds& ids, size_t dim) {
  dim_ = dim;
  borrowed_ = &ids;
}

void RowBatch::Gather(size_t first, size_t count, const float* array, Duplicates duplicates,
                      float* rows) const {
  const size_t dim = dim_;
  if (borrowed_ != nullptr) {
    std::copy_n(array + first * dim, count * dim, rows);
    return;
  }
  const std::span<const uint32_t> firsts = first_positions_;
  for (size_t i = first; i < first + count; ++i, rows += dim) {
    const float* const ahead = array + firsts[std::min(i + kPrefetchRows, first + count - 1)] * dim;
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + dim - 1);
    CopyRow(array + firsts[i] * dim, dim, rows);
    for (uint32_t next = next_positions_[firsts[i]]; next != kEnd; next = next_positions_[next]) {
      const float* const row = array + next * dim;
      duplicates == Duplicates::kSum ? AddRow(row, dim, rows) : CopyRow(row, dim, rows);
    }
  }
}

void RowBatch::Scatter(size_t first, size_t count, const float* rows, float* array) const {
  const size_t dim = dim_;
  if (borrowed_ != nullptr) {
    std::copy_n(rows, count * dim, array + first * dim);
    return;
  }
  const std::span<const uint32_t> firsts = first_positions_;
  for (size_t i = first; i < first + count; ++i, rows += dim) {
    __builtin_prefetch(array + firsts[std::min(i + kPrefetchRows, first + count - 1)] * dim,
                       /*rw=*/1);
    for (uint32_t next = firsts[i]; next != kEnd; next = next_positions_[next])
      CopyRow(rows, dim, array + next * dim);
  }
}

}  // namespace gradwell
