#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/prefetch.h"
#include "base/slab_array.h"
#include "param/changed_ids.h"
#include "param/row_changes.h"
#include "param/row_index.h"
#include "spill/spilled_rows.h"

namespace gradwell {

// Where some ids' records are, with null for those that are absent.
struct Located {
  std::span<float*> records;
  std::span<const uint32_t> rows;  // As the index numbers them.

  // The record that is kRecordsAhead after this one, which may be another table's, or null.
  const float* AheadOf(size_t i) const { return records.data()[i + kRecordsAhead]; }

  Located Slice(size_t first, size_t count) const {
    return {records.subspan(first, count), rows.subspan(first, count)};
  }
};

struct RecordLayout {
  size_t size;  // In floats, as are the others.
  // For the owner. They follow each record, and no snapshot holds them.
  size_t spare = 0;
  // So many at the record's end make a row's tail, with the spare ones. Tails stay in memory.
  size_t in_tail = 0;
  bool may_spill = false;
};

// Records of one size by id. An erased record's place serves the next. They never move until the
// store is first swept, and from then on are kept as SpilledRows.
class RowStore {
 public:
  // The next `ids` of a list belong to this store.
  struct Share {
    const RowStore* store;
    size_t ids;
  };

  // Each gives a result that is valid until this thread's next call of either. Many loads are in
  // flight at once, however few ids each store has. The second starts to load the first records.
  static std::span<const uint32_t> FindRows(std::span<const uint64_t> ids,
                                            std::span<const Share> shares);
  static Located Locate(std::span<const uint64_t> ids, std::span<const Share> shares);

  RowStore(const RecordLayout& layout, MemoryPool& pool);

  std::span<const uint32_t> FindRows(std::span<const uint64_t> ids) const {
    return FindRows(ids, {{{this, ids.size()}}});
  }
  Located Locate(std::span<const uint64_t> ids) const {
    return Locate(ids, {{{this, ids.size()}}});
  }
  // Must precede a write to records that were located.
  void BeforeWrite(std::span<const uint64_t> ids, const Located& located);
  // Each starts to load what Locate() will read of the store itself. The second reads what the
  // first has loaded.
  void PrefetchFields() const { PrefetchObject(*this, 3 * kCacheLineBytes); }
  void PrefetchDirectories() const {
    index_.PrefetchDirectory();
    if (const auto starts = records_.starts(); !starts.empty())
      PrefetchRecord(starts.data(), starts.size());
  }
  // Null if it is absent.
  float* FindForWrite(uint64_t id);
  // For a caller that sets the whole record. Creates it if it is absent.
  float* Overwrite(uint64_t id);
  bool Contains(uint64_t id) const { return index_.Find(id) != RowIndex::kAbsent; }
  // Both go by the number that the index gives.
  float* At(uint32_t row) const { return spilled_ ? spilled_->At(row) : records_.At(row); }
  float* TailOf(uint32_t row) const {
    return tails_ ? tails_->At(row) : records_.At(row) + layout_.size - layout_.in_tail;
  }
  // Must follow a write to the part of a record that is in its tail.
  void UpdateTail(uint32_t row) const;

  // The id must be absent. The record is left unset. If this throws, nothing has changed.
  float* Create(uint64_t id);
  // The id must be present. A removal may be implied by what else a checkpoint will hold. The next
  // one lists evictions, and after any other removal cannot continue the last.
  enum class Removal { kImplied, kEviction, kNews };
  void Erase(uint64_t id, Removal removal);

  // For a store that is about to be filled.
  void Reserve(size_t rows) { index_.Reserve(rows); }

  // For checkpoints; see RowChanges.
  bool tracks_changes() const { return changes_.tracking() && !has_erased_; }
  size_t bytes() const { return size() * layout_.size * sizeof(float); }
  size_t changed_bytes() const;
  size_t kept_bytes() const { return changes_.kept_bytes(); }
  void Freeze(bool only_changed);
  void Thaw();
  // Takes up to that many of the ids that were evicted before it was frozen.
  std::vector<uint64_t> TakeEvicted(size_t max_ids);
  // Takes up to `max_rows`, in bounded time, so perhaps none. Returns false when there are no more.
  // `segment` starts at 0 and keeps the place. The records are valid until the next write.
  bool TakeFrozen(size_t& segment, size_t max_rows, Fetch& fetch, std::vector<FrozenRow>& out);

  // For serving replicas. The first starts to note them, if it has not yet.
  ChangedList TakeChanged();
  void StopNotingChanges() { changed_ids_.reset(); }
  uint64_t erasures() const { return erasures_; }

  // For spilling; see SpilledRows.
  bool can_spill() const { return can_spill_; }
  bool has_spilled() const { return spilled_ != nullptr; }
  bool Want(std::span<const uint32_t> rows, Fetch& fetch) const {
    return !spilled_ || spilled_->Want(rows, fetch);
  }
  void DropUnused(std::span<const uint32_t> rows) const {
    if (spilled_) spilled_->DropUnused(rows);
  }
  void Sweep(size_t frames, const Fetcher* fetcher);
  void Tidy(Fetcher* fetcher);
  size_t cached_bytes() const { return spilled_ ? spilled_->cached_bytes() : records_.bytes(); }
  size_t cached_rows() const { return cached_bytes() / (stride() * sizeof(float)); }
  size_t idle_bytes() const { return spilled_ ? spilled_->idle_bytes() : 0; }

  size_t size() const { return places_ - free_.size() - ghosts_.size(); }
  size_t record_size() const { return layout_.size; }
  size_t stride() const { return records_.stride(); }  // With the spare floats.
  // Without what can move to disk.
  size_t memory_bytes() const;
  const RowIndex& index() const { return index_; }

 private:
  // A frozen row that was erased while it was on disk. It stays there for the checkpoint.
  struct Ghost {
    uint64_t id;
    uint32_t row;
  };

  void BeginToSpill();
  void Free(uint32_t row);
  std::vector<uint32_t> PeekFrozen(size_t segment, size_t max_rows) const;

  // What a lookup reads comes first, in as few cache lines as may be.
  std::shared_ptr<SpilledRows> spilled_;
  RowIndex index_;
  SlabArray records_;  // By row, until it spills.
  std::unique_ptr<ChangedIds> changed_ids_;
  RowChanges changes_;
  MemoryPool* pool_;
  RecordLayout layout_;
  bool can_spill_;
  std::optional<SlabArray> tails_;  // From when it spills.
  uint32_t places_ = 0;             // That have ever held a record.
  std::vector<uint32_t> free_;
  std::vector<Ghost> ghosts_;
  uint64_t erasures_ = 0;
  // Both since it was last frozen.
  bool has_erased_ = false;
  std::vector<uint64_t> evicted_;
  std::vector<uint64_t> frozen_evicted_;
};

}  // namespace gradwell
