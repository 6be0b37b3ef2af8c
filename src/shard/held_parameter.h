#pragma once

#include <variant>

#include "param/spec.h"
#include "param/table_rows.h"
#include "param/tensor_blocks.h"
#include "shard/answers.h"
#include "shard/opened_settings.h"
#include "wire/chain.pb.h"

namespace gradwell {

// Where a chunk of rows has its ids and their records.
struct RowChunk {
  // Throws InvalidArgument unless the padded bytes fit.
  RowChunk(const wire::Chunk& chunk, Bytes bytes, size_t record_size);

  std::span<const uint64_t> ids;
  std::span<const float> records;
};

// One shard's share of a parameter, and the parts that read and write its values. A part that does
// not fit the parameter throws InvalidArgument and changes nothing.
class HeldParameter {
 public:
  HeldParameter(Spec spec, Term term, ShardId shard, uint32_t shard_count, MemoryPool& pool);

  void Read(const wire::Part& part, Bytes input, Answers& answers) const;
  void Write(const wire::Part& part, Bytes input, DatasetSteps dataset_steps = {});
  // A write's input as the others take it. It may be valid only until this thread's next call.
  Bytes Widened(const wire::Part& part, Bytes input) const;
  // What is left of a table's checked write after its first pieces. That part's input goes to
  // `out`.
  wire::Part WithoutPieces(const wire::Part& part, Bytes input, uint64_t pieces, Buffer& out) const;
  // For a PUSH or an ASSIGN that is to be applied later, and must not fail then. The first finds
  // what Write() would refuse. The second takes the memory that it would, and changes no value.
  void CheckWrite(const wire::Part& part, Bytes input) const;
  void MakeRoom(const wire::Part& part, Bytes input);
  // Only for a table. See TableRows.
  void Evict(std::vector<uint64_t>& evicted) { std::get<TableRows>(values_).Evict(evicted); }

  // Whether its records can stay as they are under that spec.
  bool HasLayoutOf(const Spec& spec) const;
  // The same parameter with new records; see TableRows::CopyFrom(). Throws ResourceExhausted.
  HeldParameter Rebuilt(Spec spec, bool keeps_state, MemoryPool& pool) const;
  // Its layout must be that of the spec.
  void Adopt(Spec spec);
  const OpenedSettings& opened() const { return opened_; }
  OpenedSettings& opened() { return opened_; }

  // How far a snapshot has got through the values. It stays good while they change.
  struct Cursor {
    uint64_t layout = 0;        // It starts again if the parameter has been rebuilt.
    size_t kind = 0;            // Of a table's records.
    size_t next = 0;            // Of the blocks here, or of the index's segments.
    std::vector<uint64_t> ids;  // What is left of the segments before.
    std::vector<FrozenRow> frozen;
  };
  // Takes one block, or about `max_bytes` of rows. Returns false when there are no more. If it
  // leaves rows with the fetch, it has taken nothing.
  bool SaveValues(Cursor& cursor, size_t max_bytes, Fetch& fetch, wire::Chunk& chunk,
                  Buffer& out) const;
  void LoadValues(const wire::Chunk& chunk, Bytes bytes);
  void SaveHead(wire::ShardHead::Parameter& out) const;
  // The constructor has taken what cannot change.
  void LoadHead(const wire::ShardHead::Parameter& in);
  // Of the values, whatever order they lie in.
  uint64_t Digest() const;

  // That it has taken from the pool, without what can move to disk.
  size_t memory_bytes() const;

  // For checkpoints. Freezing fixes the values that TakeFrozen() gives, whatever is written later.
  size_t bytes() const;
  size_t changed_bytes() const;
  size_t kept_bytes() const;
  // Adds to what SaveHead() has filled in.
  void Freeze(bool only_changed, wire::ShardHead::Parameter& head);
  void Thaw();
  // As SaveValues(), but a table's chunk may have no rows. The ids that it has evicted come first.
  bool TakeFrozen(Cursor& cursor, size_t max_bytes, Fetch& fetch, wire::Chunk& chunk, Buffer& out);

  // For serving replicas: the ids or blocks that were written since the last call. The first call
  // starts to note them.
  ChangedList TakeChanged();
  void StopNotingChanges();
  bool notes_changes() const { return notes_changes_; }

  const Spec& spec() const { return spec_; }
  // Null for a tensor.
  TableRows* table() { return std::get_if<TableRows>(&values_); }
  const TableRows* table() const { return std::get_if<TableRows>(&values_); }
  // Null for a table.
  const TensorBlocks* tensor() const { return std::get_if<TensorBlocks>(&values_); }
  // Only for a table.
  size_t rows() const { return std::get<TableRows>(values_).size(); }
  // The term that created it. Until it is sealed, only that term may touch it.
  Term term() const { return term_; }
  bool sealed() const { return sealed_; }
  void Seal() { sealed_ = true; }
  void PrefetchTerm() const { Prefetch(&term_); }

 private:
  using Values = std::variant<TensorBlocks, TableRows>;

  uint64_t steps() const;

  Spec spec_;
  Term term_;
  bool sealed_ = false;
  bool notes_changes_ = false;  // It is no part of the state.
  Values values_;
  ShardId shard_;
  uint32_t shard_count_;
  uint64_t layout_ = 0;  // How often it has been rebuilt here. It is no part of the state.
  OpenedSettings opened_;
};

}  // namespace gradwell
