#pragma once

#include <variant>

#include "param/spec.h"
#include "param/table_rows.h"
#include "param/tensor_blocks.h"
#include "shard/answers.h"
#include "wire/chain.pb.h"

namespace gradwell {

// One shard's share of a parameter, and the parts that read and write its values. A part that does
// not fit the parameter throws InvalidArgument and changes nothing.
class HeldParameter {
 public:
  HeldParameter(Spec spec, Term term, ShardId shard, uint32_t shard_count, MemoryPool& pool);

  void Read(const wire::Part& part, Bytes input, Answers& answers) const;
  void Write(const wire::Part& part, Bytes input);

  // How far a snapshot has got through the values. It stays good while they change.
  struct Cursor {
    size_t next = 0;            // Of the blocks here, or of the index's segments.
    std::vector<uint64_t> ids;  // What is left of the segments before.
  };
  // Takes one block, or about `max_bytes` of rows. Returns false when there are no more.
  bool SaveValues(Cursor& cursor, size_t max_bytes, wire::Chunk& chunk, Buffer& out) const;
  void LoadValues(const wire::Chunk& chunk, Bytes bytes);
  void SaveHead(wire::ShardHead::Parameter& out) const;
  // The constructor has taken the rest of it.
  void LoadHead(const wire::ShardHead::Parameter& in);
  // Of the values, whatever order they lie in.
  uint64_t Digest() const;

  const Spec& spec() const { return spec_; }
  // The term that created it. Until it is sealed, only that term may touch it.
  Term term() const { return term_; }
  bool sealed() const { return sealed_; }
  void Seal() { sealed_ = true; }

 private:
  using Values = std::variant<TensorBlocks, TableRows>;

  Spec spec_;
  Term term_;
  bool sealed_ = false;
  Values values_;
};

}  // namespace gradwell
