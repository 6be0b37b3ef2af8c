#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "calls/distinct_ids.h"

namespace gradwell {

// The rows of one table that some lists of ids need, one for each distinct id. They are pulled and
// pooled where they lie, and their gradients are pushed in the same order.
class Lookup {
 public:
  explicit Lookup(size_t dim) : dim_(dim) {}

  // Throws InvalidArgument for too many ids.
  void Assign(std::span<const IdList> lists, uint32_t shard_count);
  const DistinctIds& ids() const { return ids_; }
  size_t dim() const { return dim_; }

  // The floats of all rows, and of a row of zeros that follows them at the place of padding.
  size_t padded_size() const { return (ids_.size() + 1) * dim_; }
  // Writes that row into the memory, and returns the room for the others.
  std::span<float> LayOutRows(MutableBytes memory) const;
  // For a lookup that keeps its rows. They are left for the caller to fill.
  std::span<float> AllocateRows() {
    return LayOutRows(rows_.Resize(padded_size() * sizeof(float)));
  }
  // Without the one of padding. Throws InvalidArgument unless they were allocated.
  std::span<float> rows() const;

  // Takes each row from the first of the others that has its id. Returns false if none has.
  bool CopyRowsFrom(std::span<Lookup* const> others);

 private:
  // Null if the id is not among its own.
  const float* Find(uint64_t id);

  DistinctIds ids_;
  size_t dim_;
  Buffer rows_;
  std::vector<uint32_t> slots_;  // A hash table of places plus one, made when first needed.
};

}  // namespace gradwell
