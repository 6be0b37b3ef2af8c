#include "param/row_store.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace gradwell {
namespace {

static_assert(RowIndex::kAbsent == SpilledRows::kNone);

constexpr size_t kMostSegmentsInTake = 128;

template <class T>
std::span<T> Scratch(size_t size) {
  thread_local std::vector<T> kept;
  if (kept.size() < size) kept.resize(size);
  return std::span(kept).first(size);
}

bool CanSpill(const RecordLayout& layout, const MemoryPool& pool) {
  const SpillFile* const file = pool.spill_file();
  return layout.may_spill && file != nullptr &&
         layout.size * sizeof(float) >=
             file->options().min_record_bytes * (layout.spare > 0 ? 2 : 1);
}

}  // namespace

RowStore::RowStore(const RecordLayout& layout, MemoryPool& pool)
    : index_(pool),
      records_(layout.size + layout.spare, pool,
               CanSpill(layout, pool) ? MemoryPool::Use::kCache : MemoryPool::Use::kFixed),
      changes_(layout.size),
      pool_(&pool),
      layout_(layout),
      can_spill_(CanSpill(layout, pool)) {}

// Lookups wait on memory, so this loads index buckets well ahead of their use.
std::span<const uint32_t> RowStore::FindRows(std::span<const uint64_t> ids,
                                             std::span<const Share> shares) {
  constexpr size_t kAhead = 32;
  const auto homes = Scratch<const RowIndex::Bucket*>(ids.size() + kAhead);
  const std::span<uint32_t> numbers = Scratch<uint32_t>(2 * ids.size());
  const std::span<uint32_t> rows = numbers.first(ids.size());
  const std::span<uint32_t> overflowed = numbers.last(ids.size());

  size_t next = 0;
  for (const auto& [store, count] : shares) {
    store->index_.FindHomes(ids.subspan(next, count), &homes[next]);
    next += count;
  }
  std::fill_n(&homes[ids.size()], kAhead, nullptr);
  for (size_t i = 0; i < std::min(kAhead, ids.size()); ++i) Prefetch(homes[i]);

  // Ids that overflowed their own bucket are searched for afterwards, once the next has loaded.
  size_t overflow_count = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    Prefetch(homes[i + kAhead]);
    rows[i] = homes[i]->Find(ids[i]);
    if (rows[i] != RowIndex::kAbsent || homes[i]->passed == 0) continue;
    Prefetch(homes[i] + 1);
    overflowed[overflow_count++] = static_cast<uint32_t>(i);
  }

  const Share* share = shares.data();
  size_t start = 0;  // Of its ids.
  for (const uint32_t i : overflowed.first(overflow_count)) {
    while (i >= start + share->ids) start += share++->ids;
    rows[i] = share->store->index_.Find(ids[i]);
  }
  return rows;
}

Located RowStore::Locate(std::span<const uint64_t> ids, std::span<const Share> shares) {
  const std::span<const uint32_t> rows = FindRows(ids, shares);
  const std::span<float*> records = Scratch<float*>(ids.size() + kRecordsAhead);
  std::ranges::fill(records.last(kRecordsAhead), nullptr);
  size_t next = 0;
  for (const auto& [store, count] : shares) {
    const size_t end = next + count;
    if (store->spilled_) {
      store->spilled_->Locate(rows.subspan(next, count), &records[next]);
      for (; next < std::min(end, kRecordsAhead); ++next)
        PrefetchRecord(records[next], store->stride());
      next = end;
    }
    for (; next < end; ++next) {
      records[next] = rows[next] == RowIndex::kAbsent ? nullptr : store->records_.At(rows[next]);
      if (next < kRecordsAhead) PrefetchRecord(records[next], store->stride());
    }
  }
  return {records.first(ids.size()), rows};
}

void RowStore::BeforeWrite(std::span<const uint64_t> ids, const Located& located) {
  if (changed_ids_) changed_ids_->NoteWrites(ids, located.rows);
  if (spilled_) {
    for (const uint32_t row : located.rows) {
      if (row != RowIndex::kAbsent) spilled_->BeforeWrite(row);
    }
  }
  if (!changes_.tracking()) return;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (located.records[i] != nullptr)
      changes_.BeforeWrite(ids[i], located.rows[i], located.records[i]);
  }
}

float* RowStore::FindForWrite(uint64_t id) {
  const uint32_t row = index_.Find(id);
  if (row == RowIndex::kAbsent) return nullptr;
  float* const record = At(row);
  if (changed_ids_) changed_ids_->NoteWrite(id, row);
  if (spilled_) spilled_->BeforeWrite(row);
  changes_.BeforeWrite(id, row, record);
  return record;
}

float* RowStore::Overwrite(uint64_t id) {
  const uint32_t row = index_.Find(id);
  if (row == RowIndex::kAbsent) return Create(id);
  if (spilled_ && spilled_->IsCold(row) && !changes_.IsFrozen(row)) {
    spilled_->Erase(row);
    spilled_->Create(row);
  }
  return FindForWrite(id);
}

void RowStore::UpdateTail(uint32_t row) const {
  if (tails_) std::copy_n(At(row) + layout_.size - layout_.in_tail, layout_.in_tail, TailOf(row));
}

float* RowStore::Create(uint64_t id) {
  const uint32_t row = free_.empty() ? places_ : free_.back();
  if (row == (can_spill_ ? SpilledRows::kMaxRows : RowIndex::kAbsent)) {
    Fail<ResourceExhausted>("a shard holds at most {} rows of a table (use more shards)", row);
  }
  spilled_ ? spilled_->MakeRoomFor(row) : records_.GrowTo(size_t{row} + 1);
  if (tails_) {
    tails_->GrowTo(size_t{row} + 1);
    std::fill_n(tails_->At(row), tails_->stride(), 0.0F);
  }
  index_.Insert(id, row);
  if (changed_ids_) changed_ids_->NoteNew(id, row);
  free_.empty() ? static_cast<void>(++places_) : free_.pop_back();
  float* const record = spilled_ ? spilled_->Create(row) : records_.At(row);
  changes_.BeforeWrite(id, row, record);
  return record;
}

void RowStore::Erase(uint64_t id, Removal removal) {
  const uint32_t row = index_.Find(id);
  if (changed_ids_) changed_ids_->NoteWrite(id, row);
  const bool is_cold = spilled_ && spilled_->IsCold(row);
  if (is_cold && changes_.IsFrozen(row)) {
    ghosts_.push_back({id, row});
  } else {
    changes_.BeforeWrite(id, row, is_cold ? nullptr : At(row));
    Free(row);
  }
  index_.Erase(id);
  ++erasures_;
  if (removal == Removal::kImplied || !tracks_changes()) return;
  // A list that long would save little over a whole checkpoint.
  constexpr size_t kShortList = 1024;
  has_erased_ = removal == Removal::kNews || evicted_.size() > size() / 2 + kShortList;
  has_erased_ ? static_cast<void>(evicted_ = std::vector<uint64_t>()) : evicted_.push_back(id);
}

void RowStore::Free(uint32_t row) {
  free_.push_back(row);
  if (spilled_) spilled_->Erase(row);
}

ChangedList RowStore::TakeChanged() {
  if (!changed_ids_) changed_ids_ = std::make_unique<ChangedIds>(places_);
  return changed_ids_->Take(erasures_);
}

size_t RowStore::changed_bytes() const {
  const size_t rows = has_erased_ ? size() : std::min(changes_.CountChanged(places_), size());
  return rows * layout_.size * sizeof(float) + evicted_.size() * sizeof(uint64_t);
}

void RowStore::Freeze(bool only_changed) {
  Thaw();
  changes_.Freeze(places_, only_changed);
  for (const uint32_t row : free_) {
    if (changes_.IsFrozen(row)) changes_.Release(row);
  }
  if (only_changed) frozen_evicted_.swap(evicted_);
  evicted_ = std::vector<uint64_t>();
  has_erased_ = false;
}

void RowStore::Thaw() {
  changes_.Thaw();
  for (const Ghost& ghost : std::exchange(ghosts_, {})) Free(ghost.row);
  frozen_evicted_ = std::vector<uint64_t>();
}

std::vector<uint64_t> RowStore::TakeEvicted(size_t max_ids) {
  const auto taken = std::span(frozen_evicted_).last(std::min(max_ids, frozen_evicted_.size()));
  std::vector<uint64_t> ids(taken.begin(), taken.end());
  frozen_evicted_.resize(frozen_evicted_.size() - ids.size());
  return ids;
}

// At least those that TakeFrozen() would take next from where they lie.
std::vector<uint32_t> RowStore::PeekFrozen(size_t segment, size_t max_rows) const {
  std::vector<uint32_t> rows;
  for (const Ghost& ghost : std::span(ghosts_).last(std::min(max_rows, ghosts_.size())))
    rows.push_back(ghost.row);
  const size_t end = std::min(segment + kMostSegmentsInTake, index_.segment_count());
  for (; segment < end && rows.size() < max_rows; ++segment) {
    index_.VisitSegment(segment, [&](uint64_t /*id*/, uint32_t row) {
      if (rows.size() < max_rows && changes_.IsFrozen(row)) rows.push_back(row);
    });
  }
  return rows;
}

bool RowStore::TakeFrozen(size_t& segment, size_t max_rows, Fetch& fetch,
                          std::vector<FrozenRow>& out) {
  out.clear();
  const std::vector<uint32_t> coming = spilled_ && changes_.frozen_count() > 0
                                           ? PeekFrozen(segment, max_rows)
                                           : std::vector<uint32_t>();
  if (!Want(coming, fetch)) return true;
  changes_.TakeKept(max_rows, out);
  const auto take = [&](uint64_t id, uint32_t row) {
    if (out.size() == max_rows || !changes_.IsFrozen(row)) return;
    changes_.Release(row);
    out.push_back({id, At(row)});
  };
  for (; !ghosts_.empty() && out.size() < max_rows; ghosts_.pop_back()) {
    take(ghosts_.back().id, ghosts_.back().row);
    Free(ghosts_.back().row);
  }
  for (const size_t end = segment + kMostSegmentsInTake;
       segment < end && out.size() < max_rows && changes_.frozen_count() > 0;) {
    index_.VisitSegment(segment, take);
    if (out.size() < max_rows) ++segment;  // Otherwise it may have more.
  }
  DropUnused(coming);
  return !out.empty() || changes_.frozen_count() > 0;
}

void RowStore::BeginToSpill() {
  std::optional<SlabArray> tails;
  if (layout_.spare > 0) {
    tails.emplace(layout_.in_tail + layout_.spare, *pool_).GrowTo(places_);
    for (uint32_t row = 0; row < places_; ++row)
      std::copy_n(TailOf(row), tails->stride(), tails->At(row));
  }
  spilled_ = std::make_shared<SpilledRows>(records_, places_, free_, layout_.size, *pool_);
  tails_ = std::move(tails);
}

void RowStore::Sweep(size_t frames, const Fetcher* fetcher) {
  if (spilled_) return spilled_->Sweep(frames, fetcher);
  const size_t before = cached_bytes() + memory_bytes();
  try {
    BeginToSpill();
  } catch (const MemoryLimitReached&) {
    return;
  }
  // It pays for its bookkeeping at once, or all stores would begin before any gave memory back.
  const size_t added = cached_bytes() + idle_bytes() + memory_bytes();
  spilled_->Sweep(frames + (added - std::min(added, before)) / (layout_.size * sizeof(float)),
                  fetcher);
}

void RowStore::Tidy(Fetcher* fetcher) {
  if (!spilled_) return;
  spilled_->Tidy();
  if (fetcher != nullptr) spilled_->Compact(*fetcher);
}

size_t RowStore::memory_bytes() const {
  return index_.memory_bytes() + (can_spill_ ? 0 : records_.bytes()) +
         (spilled_ ? spilled_->fixed_bytes() : 0) + (tails_ ? tails_->bytes() : 0);
}

}  // namespace gradwell
