#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/memory_pool.h"
#include "param/copy_row.h"
#include "param/recency.h"
#include "param/row_store.h"
#include "param/spec.h"

namespace gradwell {

// One shard's rows of one table. A row's record is its weights, its optimizer state and, if the
// table has a Retention, its RowAge. An id that has had fewer pushes than min_count is a candidate,
// whose record is only an age. Arrays hold `dim` values for each id.
class TableRows {
 public:
  // Snapshots take them in this order: a candidate may become a row meanwhile, and then its row
  // replaces whatever the reader has made of it.
  enum Kind : size_t { kCandidates, kRows, kKindCount };

  TableRows(const Spec& spec, MemoryPool& pool, ShardId shard = {}, uint32_t shard_count = 1);

  // An id that has no row reads as its initial value.
  void Read(std::span<const uint64_t> ids, std::span<float> out) const {
    Read(ids, stores_[kRows].Locate(ids), out);
  }
  // `located` is what RowStore::Locate() found for the ids in the store of rows.
  void Read(std::span<const uint64_t> ids, const Located& located, std::span<float> out) const;

  // These create the records that are missing. If that throws ResourceExhausted, nothing has
  // changed.
  void Assign(std::span<const uint64_t> ids, std::span<const float> values,
              const RuleAt& at = Rule());
  // An update may come in several pieces; only its first advances the step count. The ids of an
  // update must be distinct.
  void Push(std::span<const uint64_t> ids, const RuleAt& at, std::span<const float> gradients,
            bool starts_update) {
    Push(ids, stores_[kRows].Locate(ids), at, gradients, starts_update);
  }
  void Push(std::span<const uint64_t> ids, const Located& located, const RuleAt& at,
            std::span<const float> gradients, bool starts_update);
  // Does only that, so that a later push or assign to the same ids cannot fail.
  void MakeRoom(std::span<const uint64_t> ids, bool is_push);

  void Erase(std::span<const uint64_t> ids);
  // Erases what the Retention does not keep, and adds those ids to `evicted`.
  void Evict(std::vector<uint64_t>& evicted);

  // Takes the settings that leave the records as they are. A new Retention evicts nothing until the
  // next write, so all who pull for one round see the same rows.
  void Adopt(const Spec& spec, ShardId shard, uint32_t shard_count);
  // Fills an empty table with the other's rows. Rows that had no age get one that they all share.
  // Without `keeps_state` the optimizer starts afresh, as it does if its state has another size.
  void CopyFrom(const TableRows& old, bool keeps_state);
  // Erases those of the rows that MakeRoom() has made, and nothing has written since.
  void EraseUnwritten(std::span<const uint64_t> ids);

  // Names the ids' rows to a fetch, if any are on disk.
  void Want(std::span<const uint64_t> ids, Fetch& fetch) const {
    const RowStore& rows = stores_[kRows];
    if (rows.has_spilled()) rows.Want(rows.FindRows(ids), fetch);
  }
  void ReadWeights(const float* record, float* out) const {
    is_narrow() ? codec_.Decode(reinterpret_cast<const std::byte*>(record), {out, dim_})
                : CopyRow(record, dim_, out);
  }
  // How many weights have been held at float16's largest value. It is no part of the state.
  uint64_t clamped() const { return clamped_; }

  // Starts to load what a pull or a push reads of the table itself.
  void PrefetchFields() const {
    PrefetchObject(*this, kCacheLineBytes);
    stores_[kRows].PrefetchFields();
  }

  // For snapshots.
  const RowStore& store(Kind kind) const { return stores_.at(kind); }
  RowStore& store(Kind kind) { return stores_.at(kind); }
  void WriteRecords(Kind kind, std::span<const uint64_t> ids, std::span<const float> values);
  uint64_t steps() const { return steps_; }
  uint64_t ticks() const { return ticks_; }
  void set_counts(uint64_t steps, uint64_t ticks) { steps_ = steps, ticks_ = ticks; }
  bool holds_evictions() const { return holds_evictions_; }
  void set_holds_evictions(bool holds) { holds_evictions_ = holds; }

  // For checkpoints; see RowStore.
  bool tracks_changes() const;
  size_t bytes() const { return Sum(&RowStore::bytes); }
  size_t changed_bytes() const {
    return tracks_changes() ? Sum(&RowStore::changed_bytes) : bytes();
  }
  size_t kept_bytes() const { return Sum(&RowStore::kept_bytes); }
  void Freeze(bool only_changed);
  void Thaw();

  size_t size() const { return stores_[kRows].size(); }
  size_t dim() const { return dim_; }
  size_t memory_bytes() const { return Sum(&RowStore::memory_bytes); }
  const RowIndex& index() const { return stores_[kRows].index(); }

 private:
  // Each id's row, or null for one that stays a candidate.
  std::span<float*> PrepareWrite(std::span<const uint64_t> ids, const Located& located,
                                 bool is_push);
  float* CreateMissing(uint64_t id, bool is_push, std::vector<std::pair<Kind, uint64_t>>& created);
  bool is_narrow() const { return codec_.storage() != Storage::kFloat32; }
  // Calls change(i, wide) for each record that is not null, with a copy
  // of its weights and state in float32, and keeps what that makes of them.
  template <class Change>
  void ChangeNarrow(std::span<const uint64_t> ids, std::span<float* const> records, bool at_random,
                    Change change);
  void CopyStore(Kind kind, const TableRows& old, size_t kept_size);
  void FillInitial(uint64_t id, float* record) const;
  // The rows are those of a Located.
  void Touch(std::span<const uint64_t> ids, std::span<float* const> rows);
  void Drop(Kind kind, uint64_t id, RowStore::Removal removal);
  size_t Sum(size_t (RowStore::*size)() const) const;

  // What every pull and push reads comes first.
  size_t dim_;
  RowCodec codec_;
  uint64_t steps_ = 0;
  bool has_ages_;
  bool holds_evictions_ = false;
  Retention retention_;  // With this shard's share of max_rows.
  std::array<RowStore, kKindCount> stores_;
  std::array<Recency, kKindCount> recency_;
  uint64_t ticks_ = 0;
  size_t weights_size_;  // In floats, as is the next.
  size_t state_size_;
  uint64_t rounding_seed_;
  uint64_t clamped_ = 0;
  MemoryPool* pool_;
  float initial_state_;
  InitialRows initial_rows_;
};

}  // namespace gradwell
