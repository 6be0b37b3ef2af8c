#include "shard/held_group.h"

#include "base/fail.h"
#include "param/bfloat16.h"

namespace gradwell {

void HeldGroup::Open(const wire::Part& part, Bytes input) {
  const wire::TableGroup group(part, input);
  entries_ = group.entries.first(part.tables_run() != 0 ? part.tables_run() : part.tables());
  ids_ = group.ids;
  value_count_ = group.value_count;
  is_push_ = part.action() == wire::PUSH;
  is_bfloat16_ = part.bfloat16();
  members_.clear();
  if (!is_push_ && entries_.size() != part.tables()) Fail("a pull cannot leave tables out");
  if (!is_bfloat16_) {
    gradients_ = As<float>(group.gradients);
    return;
  }
  const auto wide = AsMutable<float>(wide_.Resize(value_count_ * sizeof(float)));
  Widen(As<uint16_t>(group.gradients), wide.data());
  gradients_ = wide;
}

// With many tables, none is in the cache. So this and Check() each load what the next stage reads.
void HeldGroup::Add(const TableDirectory::Entry* table) {
  Member member = {};
  if (table != nullptr) {
    member = {table->parameter, table->rows};
    member.table->PrefetchTerm();
    member.rows->PrefetchFields();
    if (is_push_) PrefetchObject(member.table->spec().rule);
  }
  if (!members_.empty()) {
    const wire::GroupEntry& before = entries_[members_.size() - 1];
    member.first_id = members_.back().first_id + before.rows;
    member.first_value = members_.back().first_value + before.values();
  }
  members_.push_back(member);
}

void HeldGroup::Check(size_t entry) const {
  const Member& member = members_[entry];
  if (member.rows->dim() != entries_[entry].dim)
    Fail("its dim is {}, and not {}", member.rows->dim(), entries_[entry].dim);
  if (entries_[entry].rows == 0) return;
  member.rows->store(TableRows::kRows).PrefetchDirectories();
  if (is_push_) __builtin_prefetch(member.table->spec().rule.lr.points().data());
}

// Only a first few are ever left out.
void HeldGroup::Locate() {
  shares_.clear();
  size_t count = 0;
  for (size_t entry = 0; entry < members_.size(); ++entry) {
    if (members_[entry].table == nullptr) continue;
    if (shares_.empty()) first_located_ = members_[entry].first_id;
    shares_.push_back({&members_[entry].rows->store(TableRows::kRows), entries_[entry].rows});
    count += entries_[entry].rows;
  }
  if (!shares_.empty()) located_ = RowStore::Locate(ids_.subspan(first_located_, count), shares_);
}

std::span<const uint64_t> HeldGroup::IdsOf(size_t entry) const {
  return ids_.subspan(members_[entry].first_id, entries_[entry].rows);
}

std::span<const float> HeldGroup::GradientsOf(size_t entry) const {
  return gradients_.subspan(members_[entry].first_value, entries_[entry].values());
}

void HeldGroup::Pull(Answers& answers) {
  const auto rows =
      AsMutable<float>(is_bfloat16_ ? wide_.bytes() : answers.Append(value_count_ * sizeof(float)));
  for (size_t entry = 0; entry < members_.size(); ++entry) {
    const Member& member = members_[entry];
    member.rows->Read(IdsOf(entry), located_.Slice(member.first_id, entries_[entry].rows),
                      rows.subspan(member.first_value, entries_[entry].values()));
  }
  if (is_bfloat16_)
    Narrow(rows, AsMutable<uint16_t>(answers.Append(rows.size() * sizeof(uint16_t))).data());
}

void HeldGroup::Push(size_t entry, DatasetSteps dataset_steps) {
  const Member& member = members_[entry];
  member.rows->Push(
      IdsOf(entry), located_.Slice(member.first_id - first_located_, entries_[entry].rows),
      {member.table->spec().rule, dataset_steps}, GradientsOf(entry), /*starts_update=*/true);
}

wire::Part HeldGroup::Extract(size_t entry, Bytes& input) {
  const Bytes ids = std::as_bytes(IdsOf(entry));
  const Bytes gradients = std::as_bytes(GradientsOf(entry));
  const size_t id_bytes = wire::Padded(ids.size());
  const MutableBytes bytes = extracted_.Resize(id_bytes + gradients.size());
  std::ranges::fill(bytes.first(id_bytes), std::byte{0});
  CopyBytes(ids, bytes.data());
  CopyBytes(gradients, bytes.subspan(id_bytes).data());
  input = bytes;

  wire::Part part;
  part.set_action(wire::PUSH);
  part.set_parameter(Number(entries_[entry].table));
  part.set_rows(entries_[entry].rows);
  return part;
}

}  // namespace gradwell
