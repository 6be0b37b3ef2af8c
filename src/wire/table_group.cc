#include "wire/table_group.h"

#include "base/fail.h"
#include "param/spec.h"

namespace gradwell::wire {

TableGroup::TableGroup(const Part& part, Bytes input) {
  const bool is_push = part.action() == PUSH;
  if (!is_push && part.action() != PULL) Fail("a group only pushes or pulls");
  const size_t head_bytes = GroupHeadBytes(part.tables(), part.rows());
  if (head_bytes > input.size()) Fail("a group is shorter than its tables and ids");
  entries = As<GroupEntry>(input).first(part.tables());
  ids = As<uint64_t>(input.subspan(entries.size_bytes())).first(part.rows());
  gradients = input.subspan(head_bytes);

  size_t rows = 0;
  for (const GroupEntry& entry : entries) {
    if (entry.rows > ids.size() - rows || entry.dim > kMaxDim) Fail("a group's table is too large");
    if (is_push && &entry != entries.data() && entry.table <= (&entry - 1)->table)
      Fail("a group's tables are out of order");
    rows += entry.rows;
    value_count += entry.values();
  }
  const size_t value_bytes = value_count * (part.bfloat16() ? sizeof(uint16_t) : sizeof(float));
  if (rows != ids.size() || gradients.size() != (is_push ? value_bytes : 0) ||
      part.reply_bytes() != (is_push ? 0 : value_bytes) || part.tables_run() > part.tables()) {
    Fail("a group's sizes do not match its tables");
  }
}

}  // namespace gradwell::wire
