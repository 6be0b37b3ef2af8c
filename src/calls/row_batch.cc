#include "calls/row_batch.h"

#include <algorithm>
#include <numeric>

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
  entries_.resize(ids.size());
  for (uint32_t i = 0; i < ids.size(); ++i) {
    const uint32_t place = cursors[shards[i]]++;
    ids_[place] = ids[i];
    entries_[place].position = i;
  }
  merged_.assign(shard_count, {});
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
  for (uint32_t i = 0; i < size; ++i) entries_[first + i].place = first + places[i];
  return range;
}

void RowBatch::Borrow(const DistinctIds& ids, size_t dim) {
  dim_ = dim;
  borrowed_ = &ids;
}

void RowBatch::AllowPieces(ShardId shard) {
  if (is_borrowed()) return;
  const auto start = [this](uint32_t number) { return entries_.begin() + starts_[number]; };
  if (start(Number(shard)) + merged_[Number(shard)].count == start(Number(shard) + 1)) return;
  std::ranges::stable_sort(start(Number(shard)), start(Number(shard) + 1), {}, &Entry::place);
}

std::span<const RowBatch::Entry> RowBatch::EntriesOf(ShardId shard, IdRange range) const {
  const std::span<const Entry> all(entries_.data() + starts_[Number(shard)],
                                   entries_.data() + starts_[Number(shard) + 1]);
  if (range.count == merged_[Number(shard)].count) return all;
  return {std::ranges::lower_bound(all, range.first, {}, &Entry::place),
          std::ranges::lower_bound(all, range.first + range.count, {}, &Entry::place)};
}

void RowBatch::Gather(ShardId shard, IdRange range, const float* array, Duplicates duplicates,
                      float* rows) const {
  const size_t dim = dim_;
  if (is_borrowed()) {
    std::copy_n(array + range.first * dim, range.count * dim, rows);
    return;
  }
  const std::span<const Entry> entries = EntriesOf(shard, range);
  uint32_t unfilled = range.first;  // Places first appear in rising order.
  for (size_t i = 0; i < entries.size(); ++i) {
    const float* const ahead =
        array + entries[std::min(i + kPrefetchRows, entries.size() - 1)].position * dim;
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + dim - 1);
    const float* const from = array + entries[i].position * dim;
    float* const to = rows + (entries[i].place - range.first) * dim;
    const bool is_first = entries[i].place == unfilled;
    if (is_first) ++unfilled;
    is_first || duplicates == Duplicates::kKeepLast ? CopyRow(from, dim, to)
                                                    : AddRow(from, dim, to);
  }
}

void RowBatch::Scatter(ShardId shard, IdRange range, const float* rows, float* array) const {
  const size_t dim = dim_;
  if (is_borrowed()) {
    std::copy_n(rows, range.count * dim, array + range.first * dim);
    return;
  }
  const std::span<const Entry> entries = EntriesOf(shard, range);
  for (size_t i = 0; i < entries.size(); ++i) {
    const size_t ahead = entries[std::min(i + kPrefetchRows, entries.size() - 1)].position;
    __builtin_prefetch(array + ahead * dim, /*rw=*/1);
    CopyRow(rows + (entries[i].place - range.first) * dim, dim, array + entries[i].position * dim);
  }
}

}  // namespace gradwell
