// The part of Shard that tells which of its rows work needs, and which can move to disk.
#include "param/trimming.h"
#include "shard/shard.h"

namespace gradwell {

void Shard::Want(const wire::Section& section, Bytes& payload, Fetch& fetch) const {
  size_t next = 0;
  const auto want = [&](ParameterKey key, std::span<const uint64_t> ids) {
    if (const TableDirectory::Entry* const table = tables_.Find(key, next))
      table->rows->Want(ids, fetch);
  };
  for (const wire::Part& part : section.parts()) {
    const Bytes input = payload.first(part.sent_bytes());
    payload = payload.subspan(wire::Padded(input.size()));
    if (part.action() != wire::PULL && part.action() != wire::PUSH && part.action() != wire::ASSIGN)
      continue;
    if (part.tables() == 0) {
      const std::span<const uint64_t> ids = As<uint64_t>(input);
      want(ParameterKey{part.parameter()}, ids.first(std::min<size_t>(part.rows(), ids.size())));
      continue;
    }
    try {
      const wire::TableGroup group(part, input);
      for (size_t first = 0; const wire::GroupEntry& entry : group.entries)
        want(entry.table, group.ids.subspan(std::exchange(first, first + entry.rows), entry.rows));
    } catch (const InvalidArgument&) {
      continue;
    }
  }
}

void Shard::Want(const google::protobuf::RepeatedPtrField<wire::Round>& rounds,
                 Fetch& fetch) const {
  for (const wire::Round& round : rounds) rounds_.Want(round, parameters_, fetch);
}

void Shard::ListSpillable(std::vector<RowStore*>& out) {
  for (HeldParameters* const some : {&parameters_, &replaced_while_frozen_}) {
    for (auto& [key, held] : *some) {
      TableRows* const table = held.table();
      if (table != nullptr && table->store(TableRows::kRows).can_spill())
        out.push_back(&table->store(TableRows::kRows));
    }
  }
}

void Shard::GiveWay(bool may_wait) {
  if (pool_->spill_file() == nullptr) return;
  std::vector<RowStore*> stores;
  ListSpillable(stores);
  if (may_wait) return TrimAndWait(stores, *pool_);
  Trim(stores, *pool_);
  CheckDiskHasRoom(*pool_);
}

}  // namespace gradwell
