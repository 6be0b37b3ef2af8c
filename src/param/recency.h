#pragma once

#include <cstdint>
#include <optional>

#include "param/row_age.h"
#include "param/row_store.h"

namespace gradwell {

// The records of one store, which each end in a RowAge, in the order of their ticks. It is a list
// through their tails, and can be made again from the ticks alone. Records whose tick is
// zero are not in it.
class Recency {
 public:
  static constexpr size_t kSpareFloats = 4;

  struct Entry {
    uint64_t id;
    RowAge age;
  };

  static RowAge AgeOf(const RowStore& store, uint32_t row) { return RowAge::At(store.TailOf(row)); }

  // The record must be ready for a write, and the tick later than all others.
  void Touch(const RowStore& store, uint64_t id, const RowAge& age);
  // Before the record is erased.
  void Remove(const RowStore& store, uint64_t id);
  // For when ticks have been written from outside. The list is made again when it is next needed.
  void Forget() { is_linked_ = false; }

  std::optional<Entry> Oldest(const RowStore& store);

 private:
  static constexpr uint32_t kNone = RowIndex::kAbsent;

  void Append(const RowStore& store, uint64_t id, uint32_t row);
  void Unlink(const RowStore& store, uint32_t row);
  void Relink(const RowStore& store);

  bool is_linked_ = true;
  uint32_t oldest_ = kNone;
  uint32_t newest_ = kNone;
};

}  // namespace gradwell
