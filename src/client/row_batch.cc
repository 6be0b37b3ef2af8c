#include "client/row_batch.h"

#include <algorithm>
#include <utility>

#include "param/copy_row.h"

namespace gradwell {
namespace {

constexpr size_t kPrefetchRows = 16;

}  // namespace

void RowBatch::Assign(std::span<const uint64_t> ids, size_t dim, uint32_t shard_count) {
  dim_ = dim;
  borrowed_ = nullptr;
  own_.Deal({{{ids}}}, shard_count);
  merged_.assign(shard_count, {});
  first_positions_.assign(ids.size(), kEnd);
  next_positions_.resize(ids.size());
}

bool RowBatch::HasIds(ShardId shard) const {
  return is_borrowed() ? borrowed_->RangeOf(shard).count > 0 : !own_.entries(shard).empty();
}

ShardedIds::Range RowBatch::Merge(ShardId shard) {
  if (is_borrowed()) return borrowed_->RangeOf(shard);
  ShardedIds::Range& range = merged_[Number(shard)];
  if (range.count > 0) return range;
  range = own_.Merge(shard);
  const std::span<const ShardedIds::Entry> entries = own_.entries(shard);
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    next_positions_[entry->position] =
        std::exchange(first_positions_[range.first + entry->row], entry->position);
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
