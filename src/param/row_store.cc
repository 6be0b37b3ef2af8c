#include "param/row_store.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"

namespace gradwell {
namespace {

// Small, because every shard of every table has one that is partly empty.
constexpr size_t kSlabBytes = 32 * kKiB;

uint32_t SlabShift(size_t record_bytes) {
  const size_t records = std::max<size_t>(kSlabBytes / record_bytes, 1);
  return static_cast<uint32_t>(std::bit_width(records)) - 1;
}

}  // namespace

RowStore::RowStore(size_t record_size, size_t spare_size, MemoryPool& pool)
    : pool_(&pool),
      record_size_(record_size),
      stride_(record_size + spare_size),
      slab_shift_(SlabShift(stride_ * sizeof(float))),
      index_(pool),
      changes_(record_size) {}

// Lookups wait on memory, so this keeps many loads in flight: index buckets ahead of their use, and
// records as soon as they are known. It loads optimizer state for a pull too, because that costs
// little while the page is at hand, and a push to the same rows usually follows.
template <class OnFound>
std::span<float*> RowStore::Locate(std::span<const uint64_t> ids, OnFound on_found) const {
  thread_local std::vector<float*> scratch;
  if (scratch.size() < ids.size()) scratch.resize(ids.size());
  const std::span<float*> records(scratch.data(), ids.size());
  // The first cache line and the last. The hardware follows a longer record by itself.
  index_.FindAll(ids, [records, on_found, place = Placement()](size_t i, uint32_t row) {
    if (row == RowIndex::kAbsent) {
      records[i] = nullptr;
      return;
    }
    float* const record = records[i] = place.Of(row);
    __builtin_prefetch(record, /*rw=*/0, /*locality=*/2);
    __builtin_prefetch(record + place.stride - 1, /*rw=*/0, /*locality=*/2);
    on_found(i, row, record);
  });
  return records;
}

std::span<float*> RowStore::Locate(std::span<const uint64_t> ids) const {
  return Locate(ids, [](size_t /*i*/, uint32_t /*row*/, const float* /*record*/) {});
}

std::span<float*> RowStore::LocateForWrite(std::span<const uint64_t> ids) {
  if (!changes_.tracking()) return Locate(ids);
  return Locate(ids, [this, ids](size_t i, uint32_t row, const float* record) {
    changes_.BeforeWrite(ids[i], row, record);
  });
}

float* RowStore::FindForWrite(uint64_t id) {
  const uint32_t row = index_.Find(id);
  if (row == RowIndex::kAbsent) return nullptr;
  changes_.BeforeWrite(id, row, At(row));
  return At(row);
}

float* RowStore::Create(uint64_t id) {
  const uint32_t row = free_.empty() ? places_ : free_.back();
  if (row == RowIndex::kAbsent) {
    Fail<ResourceExhausted>("a shard holds at most {} rows of a table (use more shards)", row);
  }
  if (row >> slab_shift_ == slabs_.size()) {
    slabs_.push_back(pool_->Allocate(slab_bytes()));
  }
  index_.Insert(id, row);
  free_.empty() ? static_cast<void>(++places_) : free_.pop_back();
  changes_.BeforeWrite(id, row, At(row));
  return At(row);
}

void RowStore::Erase(uint64_t id, Removal removal) {
  const uint32_t row = index_.Find(id);
  changes_.BeforeWrite(id, row, At(row));
  free_.push_back(row);
  index_.Erase(id);
  has_erased_ |= removal == Removal::kNews;
}

size_t RowStore::changed_bytes() const {
  const size_t rows = has_erased_ ? size() : std::min(changes_.CountChanged(places_), size());
  return rows * record_size_ * sizeof(float);
}

void RowStore::Freeze(bool only_changed) {
  changes_.Freeze(places_, only_changed);
  for (const uint32_t row : free_) {
    if (changes_.IsFrozen(row)) changes_.Release(row);
  }
  has_erased_ = false;
}

bool RowStore::TakeFrozen(size_t& segment, size_t max_rows, std::vector<FrozenRow>& out) {
  constexpr size_t kMostSegments = 128;
  out.clear();
  changes_.TakeKept(max_rows, out);
  const RecordPlacement place = Placement();
  for (const size_t end = segment + kMostSegments; segment < end && changes_.frozen_count() > 0;
       ++segment) {
    index_.VisitSegment(segment, [&](uint64_t id, uint32_t row) {
      if (out.size() == max_rows || !changes_.IsFrozen(row)) return;
      changes_.Release(row);
      out.push_back({id, place.Of(row)});
    });
    if (out.size() == max_rows) break;  // The segment may have more.
  }
  return !out.empty() || changes_.frozen_count() > 0;
}

}  // namespace gradwell
