#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/memory_pool.h"
#include "param/row_changes.h"
#include "param/row_index.h"

namespace gradwell {

// Records of one size by id, in slabs that never move. An erased record's place serves the next.
class RowStore {
 public:
  // Each record is followed by `spare_size` floats for the owner, which no snapshot holds.
  RowStore(size_t record_size, size_t spare_size, MemoryPool& pool);

  // Each id's record or null, on its way into the cache. Valid until this thread's next such call.
  std::span<float*> Locate(std::span<const uint64_t> ids) const;
  std::span<float*> LocateForWrite(std::span<const uint64_t> ids);
  // Null if it is absent.
  float* FindForWrite(uint64_t id);
  bool Contains(uint64_t id) const { return index_.Find(id) != RowIndex::kAbsent; }
  // By the number that the index gives.
  float* At(uint32_t row) const { return Placement().Of(row); }

  // The id must be absent. The record is left unset. If this throws, nothing has changed.
  float* Create(uint64_t id);
  // The id must be present. Unless the removal is implied by what else a checkpoint will hold, the
  // next one cannot continue the last.
  enum class Removal { kImplied, kNews };
  void Erase(uint64_t id, Removal removal);

  // For a store that is about to be filled.
  void Reserve(size_t rows) { index_.Reserve(rows); }

  // For checkpoints; see RowChanges.
  bool tracks_changes() const { return changes_.tracking() && !has_erased_; }
  size_t bytes() const { return size() * record_size_ * sizeof(float); }
  size_t changed_bytes() const;
  size_t kept_bytes() const { return changes_.kept_bytes(); }
  void Freeze(bool only_changed);
  void Thaw() { changes_.Thaw(); }
  // Takes up to `max_rows`, in bounded time, so perhaps none. Returns false when there are no more.
  // `segment` starts at 0 and keeps the place. The records are valid until the next write.
  bool TakeFrozen(size_t& segment, size_t max_rows, std::vector<FrozenRow>& out);

  size_t size() const { return places_ - free_.size(); }
  size_t record_size() const { return record_size_; }
  size_t memory_bytes() const { return slabs_.size() * slab_bytes() + index_.memory_bytes(); }
  const RowIndex& index() const { return index_; }

 private:
  // Where records lie, as a value that a loop can keep in registers. Valid until the next slab.
  struct RecordPlacement {
    const MemoryPool::Slab* slabs;
    uint32_t shift;
    size_t stride;

    float* Of(uint32_t row) const {
      return reinterpret_cast<float*>(slabs[row >> shift].get()) +
             (row & ((1U << shift) - 1)) * stride;
    }
  };

  RecordPlacement Placement() const { return {slabs_.data(), slab_shift_, stride_}; }
  size_t slab_bytes() const { return (stride_ * sizeof(float)) << slab_shift_; }

  template <class OnFound>
  std::span<float*> Locate(std::span<const uint64_t> ids, OnFound on_found) const;

  MemoryPool* pool_;
  size_t record_size_;
  size_t stride_;
  uint32_t slab_shift_;  // A slab holds 2^slab_shift_ records.
  RowIndex index_;
  RowChanges changes_;
  std::vector<MemoryPool::Slab> slabs_;
  uint32_t places_ = 0;  // That have ever held a record.
  std::vector<uint32_t> free_;
  bool has_erased_ = false;  // Since it was last frozen.
};

}  // namespace gradwell
