#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/memory_pool.h"
#include "param/row_changes.h"
#include "param/row_index.h"
#include "param/spec.h"

namespace gradwell {

// One shard's rows of one table. A row's weights and optimizer state lie together, in slabs that
// never move. Arrays hold `dim` values for each id.
class TableRows {
 public:
  TableRows(const Spec& spec, MemoryPool& pool);

  // An id that has no row reads as its initial value.
  void Read(std::span<const uint64_t> ids, std::span<float> out) const;

  // These create the rows that are missing. If that throws ResourceExhausted, nothing has changed.
  void CreateMissing(std::span<const uint64_t> ids);
  void Assign(std::span<const uint64_t> ids, std::span<const float> values, const Rule& rule = {});
  // An update may come in several pieces; only its first advances the step count. The ids of an
  // update must be distinct.
  void Push(std::span<const uint64_t> ids, const Rule& rule, std::span<const float> gradients,
            bool starts_update);

  // A record is a row's weights and then its optimizer state. To be read, it must exist.
  void ReadRecords(std::span<const uint64_t> ids, std::span<float> out) const;
  void WriteRecords(std::span<const uint64_t> ids, std::span<const float> values);
  size_t record_size() const { return record_size_; }
  uint64_t steps() const { return steps_; }
  void set_steps(uint64_t steps) { steps_ = steps; }

  // For a table that is about to be filled.
  void Reserve(size_t rows) { index_.Reserve(rows); }

  // For checkpoints; see RowChanges.
  bool tracks_changes() const { return changes_.tracking(); }
  size_t bytes() const { return size_ * record_size_ * sizeof(float); }
  size_t changed_bytes() const {
    return changes_.CountChanged(size_) * record_size_ * sizeof(float);
  }
  size_t kept_bytes() const { return changes_.kept_bytes(); }
  void Freeze(bool only_changed) { changes_.Freeze(size_, only_changed); }
  void Thaw() { changes_.Thaw(); }
  // Takes up to `max_rows`, in bounded time, so perhaps none. Returns false when there are no more.
  // `segment` starts at 0 and keeps the place. The records are valid until the next write.
  bool TakeFrozen(size_t& segment, size_t max_rows, std::vector<FrozenRow>& out);

  size_t size() const { return size_; }
  size_t dim() const { return dim_; }
  const RowIndex& index() const { return index_; }

 private:
  // Where records lie, as a value that a loop can keep in registers. Valid until the next slab.
  struct RecordPlacement {
    const MemoryPool::Slab* slabs;
    uint32_t shift;
    size_t record_size;

    float* Of(uint32_t row) const {
      return reinterpret_cast<float*>(slabs[row >> shift].get()) +
             (row & ((1U << shift) - 1)) * record_size;
    }
  };

  RecordPlacement Placement() const { return {slabs_.data(), slab_shift_, record_size_}; }

  // Each id's record or null, on its way into the cache. Valid until this thread's next call.
  template <class OnFound>
  std::span<float*> Locate(std::span<const uint64_t> ids, OnFound on_found) const;
  std::span<float*> Locate(std::span<const uint64_t> ids) const;
  // What a new row starts as. It is left unset for a caller that is about to overwrite all of it.
  enum class Start { kInitial, kUnset };
  std::span<float*> LocateForWrite(std::span<const uint64_t> ids, Start start);
  float* Create(uint64_t id, Start start);

  MemoryPool* pool_;
  size_t dim_;
  size_t record_size_;
  uint32_t slab_shift_;  // A slab holds 2^slab_shift_ records.
  float initial_state_;
  InitialRows initial_rows_;
  RowIndex index_;
  RowChanges changes_;
  std::vector<MemoryPool::Slab> slabs_;
  uint32_t size_ = 0;
  uint64_t steps_ = 0;
};

}  // namespace gradwell
