#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "client/distinct_ids.h"

namespace gradwell {

// The rows of one table that some lists of ids need, one for each distinct id. They are pulled and
// pooled where they lie, and their gradients are pushed in the same order.
class Lookup {
 public:
  // The rows are left for the caller to fill. Throws InvalidArgument for too many ids.
  Lookup(std::span<const IdList> lists, size_t dim, uint32_t shard_count);

  const DistinctIds& ids() const { return ids_; }
  size_t dim() const { return dim_; }
  // A row of zeros follows them, at the place of padding.
  std::span<float> rows() const {
    return AsMutable<float>(rows_.bytes()).first(ids_.size() * dim_);
  }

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
