// A group is one part for several tables, so that a table with few ids on a shard costs 16 bytes
// and no message of its own. Its input is an entry for each table, all their ids, padding, and for
// a push all their gradients. A pull's answer is all their rows.
#pragma once

#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "base/ids.h"
#include "wire/frame.h"
#include "wire/messages.pb.h"

namespace gradwell::wire {

struct GroupEntry {
  ParameterKey table;
  uint32_t rows;
  uint32_t dim;

  size_t values() const { return size_t{rows} * dim; }
};

// Of the entries, the ids and the padding.
constexpr size_t GroupHeadBytes(size_t tables, size_t rows) {
  return Padded(tables * sizeof(GroupEntry) + rows * sizeof(uint64_t));
}

struct TableGroup {
  // Throws InvalidArgument unless the entries agree with the part's sizes, and those of a push are
  // in increasing order of their tables.
  TableGroup(const Part& part, Bytes input);

  std::span<const GroupEntry> entries;
  std::span<const uint64_t> ids;
  size_t value_count = 0;
  Bytes gradients;  // As they travelled.
};

}  // namespace gradwell::wire
