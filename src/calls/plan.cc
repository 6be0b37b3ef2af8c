#include "calls/plan.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/check.h"
#include "param/bfloat16.h"
#include "param/sharding.h"
#include "wire/frame.h"
#include "wire/parts.h"
#include "wire/table_group.h"

namespace gradwell {
namespace {

// A tensor's block is read right after it is written, while it is still in the server's cache.
// Any piece of a table's update may hold a row that is asked for, so its reads come last.
auto SortKey(const PlannedPart& part) {
  const bool is_read = !wire::IsWrite(part.action);
  return std::tuple(is_read && part.rows > 0, part.target.key, part.block, is_read);
}

// Of a table's part, or a group.
size_t HeadBytes(const PlannedPart& part) { return wire::GroupHeadBytes(part.tables, part.rows); }

}  // namespace

void Plan::Clear() {
  for (ShardPlan& shard : shards_) {
    shard.parts.clear();
    shard.shares.clear();
    shard.is_prepared = false;
  }
  operation_count_ = 0;
  in_order_.clear();
  keeps_tables_whole_ = is_scan_ = false;
}

RowBatch& Plan::WriteRows(const Target& table, wire::Action action, const RowIds& ids,
                          std::span<const float> values) {
  RowOperation& operation = AddRows(table, action, ids);
  operation.values = values;
  return operation.batch;
}

void Plan::ReadRows(const Target& table, const RowIds& ids, std::span<float> out) {
  KeepValuesUnder(std::as_bytes(out));
  AddRows(table, wire::PULL, ids).out = out;
}

Plan::RowOperation& Plan::AddRows(const Target& table, wire::Action action, const RowIds& ids) {
  if (operation_count_ == operations_.size()) operations_.emplace_back();
  RowOperation& operation = operations_[operation_count_++];
  const size_t dim = action == wire::ERASE ? 0 : table.spec->elements();
  operation.table = table;
  operation.action = action;
  operation.bfloat16 = IsNarrow(table, action);
  operation.rows_per_piece = RowsPerPiece(dim, piece_bytes_);
  operation.values = {};
  if (const DistinctIds* const* distinct = std::get_if<const DistinctIds*>(&ids)) {
    GRADWELL_CHECK((*distinct)->shard_count() == shard_count());
    operation.batch.Borrow(**distinct, dim);
  } else {
    operation.batch.Assign(std::get<std::span<const uint64_t>>(ids), dim, shard_count());
  }
  return operation;
}

// One shard's answer would otherwise overwrite rows that are still to be sent to another.
void Plan::KeepValuesUnder(Bytes out) {
  for (RowOperation& operation : std::span(operations_).first(operation_count_)) {
    if (operation.action == wire::PULL) break;
    const Bytes values = std::as_bytes(operation.values);
    if (std::less()(out.data(), values.data() + values.size()) &&
        std::less()(values.data(), out.data() + out.size())) {
      operation.kept_values.assign(operation.values.begin(), operation.values.end());
      operation.values = operation.kept_values;
    }
  }
}

// Decides on the parts. A group takes consecutive tables, up to the size of a piece. It ends before
// any other write, which must come in the order of the keys too.
void Plan::CutRows(ShardId id, ShardPlan& shard) {
  std::vector<PlannedPart>& parts = shard.parts;
  const size_t other_parts = parts.size();
  size_t next_other = 0;
  size_t room = 0;  // In the group that is the last part.
  for (RowOperation* operation : in_order_) {
    const auto [first, count] = operation->batch.Merge(id);
    const Share share = {operation, id, first, count};
    const auto& [table, action, bfloat16] =
        std::tie(operation->table, operation->action, operation->bfloat16);
    if (share.count == 0 && action != wire::PUSH) continue;
    if (share.count > operation->rows_per_piece || (action != wire::PUSH && action != wire::PULL)) {
      CutPieces(share, shard);
      room = 0;
      continue;
    }
    for (; next_other < other_parts && parts[next_other].target.key < table.key; ++next_other)
      room = 0;
    const size_t bytes = sizeof(wire::GroupEntry) +
                         share.count * (sizeof(uint64_t) + operation->batch.dim() * sizeof(float));
    if (bytes > room || parts.back().action != action || parts.back().bfloat16 != bfloat16 ||
        parts.back().is_sliced != operation->is_sliced() ||
        parts.back().target.term != table.term) {
      parts.push_back({.action = action,
                       .whole = action == wire::PUSH,
                       .bfloat16 = bfloat16,
                       .is_sliced = operation->is_sliced()});
      room = std::max(piece_bytes_, bytes);
    }
    room -= bytes;
    parts.back().target = table;
    parts.back().rows += share.count;
    ++parts.back().tables;
    shard.shares.push_back(share);
  }
  FillParts(std::span(parts).subspan(other_parts), shard);
}

void Plan::CutPieces(const Share& share, ShardPlan& shard) const {
  RowOperation& operation = *share.operation;
  const bool whole = keeps_tables_whole_ && operation.action != wire::PULL;
  const auto most = static_cast<uint32_t>(whole ? share.count : operation.rows_per_piece);
  if (most < share.count) operation.batch.AllowPieces(share.shard);
  for (uint32_t done = 0; done < share.count; done += most) {
    const uint32_t count = std::min(most, share.count - done);
    shard.shares.push_back({&operation, share.shard, share.first + done, count});
    shard.parts.push_back({.action = operation.action,
                           .target = operation.table,
                           .block = done / most,
                           .rows = count,
                           .whole = whole,
                           .from_lookup = operation.batch.is_borrowed(),
                           .bfloat16 = operation.bfloat16,
                           .is_sliced = operation.is_sliced()});
  }
}

// Gives the tables' parts their ids, and their values or room for their answers.
void Plan::FillParts(std::span<PlannedPart> parts, ShardPlan& shard) {
  size_t bytes = 0;
  for (const PlannedPart& part : parts) bytes += HeadBytes(part) + wire::kAlignment;
  for (const auto& [operation, id, first, count, rows] : shard.shares)
    bytes += operation->is_sliced() ? 0 : count * operation->batch.dim() * sizeof(float);
  MutableBytes unused = shard.arrays.Resize(bytes);
  shard.slices.clear();
  shard.slices.reserve(shard.shares.size());
  std::span<Share> shares = shard.shares;
  for (PlannedPart& part : parts) {
    const size_t count = std::max<size_t>(part.tables, 1);
    FillPart(part, shares.first(count), unused, shard.slices);
    shares = shares.subspan(count);
  }
}

void Plan::FillPart(PlannedPart& part, std::span<Share> shares, MutableBytes& unused,
                    std::vector<Bytes>& slices) {
  const MutableBytes head = unused.first(HeadBytes(part));
  std::ranges::fill(head.last(wire::kAlignment), std::byte{0});
  wire::GroupEntry* entry = AsMutable<wire::GroupEntry>(head).data();
  uint64_t* id = AsMutable<uint64_t>(head.subspan(part.tables * sizeof *entry)).data();
  float* const rows = AsMutable<float>(unused.subspan(head.size())).data();
  const bool is_pull = part.action == wire::PULL;
  const auto duplicates =
      part.action == wire::PUSH ? RowBatch::Duplicates::kSum : RowBatch::Duplicates::kKeepLast;
  const size_t first_slice = slices.size();
  size_t floats = 0;
  for (Share& share : shares) {
    const RowOperation& operation = *share.operation;
    const size_t dim = operation.batch.dim();
    if (part.tables != 0) *entry++ = {operation.table.key, share.count, static_cast<uint32_t>(dim)};
    if (share.count == 0) continue;
    id = std::copy_n(&operation.batch.ids()[share.first], share.count, id);
    if (part.is_sliced) {
      const std::span<const float> array = is_pull ? operation.out : operation.values;
      slices.push_back(std::as_bytes(array.subspan(share.first * dim, share.count * dim)));
      part.sliced_bytes += slices.back().size();
      continue;
    }
    share.rows = rows + std::exchange(floats, floats + share.count * dim);
    if (!is_pull && dim != 0) {
      operation.batch.Gather(share.shard, {share.first, share.count}, operation.values.data(),
                             duplicates, share.rows);
    }
  }
  const MutableBytes values = unused.subspan(head.size(), floats * sizeof(float));
  unused = unused.subspan(head.size() + wire::Padded(values.size()));
  part.ids = head;
  part.slices = std::span(slices).subspan(first_slice);
  part.answer = is_pull ? values : MutableBytes();
  part.values = is_pull ? Bytes() : values;
}

void Plan::WriteBlocks(const Target& tensor, wire::Action action, Bytes values) {
  const BlockLayout layout(*tensor.spec, shard_count());
  for (uint32_t block = 0; block < layout.block_count(); ++block) {
    Add(layout.ShardOf(block), {.action = action,
                                .target = tensor,
                                .block = block,
                                .values = layout.Cut(values, block),
                                .bfloat16 = IsNarrow(tensor, action)});
  }
}

void Plan::ReadBlocks(const Target& tensor, MutableBytes out) {
  KeepValuesUnder(out);
  const BlockLayout layout(*tensor.spec, shard_count());
  for (uint32_t block = 0; block < layout.block_count(); ++block) {
    Add(layout.ShardOf(block), {.action = wire::PULL,
                                .target = tensor,
                                .block = block,
                                .answer = layout.Cut(out, block),
                                .bfloat16 = IsNarrow(tensor, wire::PULL)});
  }
}

const Spec* Plan::SpecOf(ShardId shard, ParameterKey key) const {
  for (const RowOperation& operation : operations()) {
    if (operation.table.key == key) return operation.table.spec;
  }
  for (const PlannedPart& part : parts(shard)) {
    if (part.target.key == key && part.target.spec != nullptr) return part.target.spec;
  }
  return nullptr;
}

bool Plan::OverwritesInput() const {
  std::set<const std::byte*> inputs;
  for (const ShardPlan& shard : shards_) {
    for (const PlannedPart& part : shard.parts) {
      if (part.rows == 0 && !part.values.empty()) inputs.insert(part.values.data());
      if (part.rows == 0 && inputs.contains(part.answer.data())) return true;
    }
  }
  return false;
}

bool Plan::Involves(ShardId shard) const {
  // A push reaches shards that get no rows too, so that step counts do not depend on sharding.
  const auto reaches = [shard](const RowOperation& operation) {
    return operation.action == wire::PUSH || operation.batch.HasIds(shard);
  };
  return !parts(shard).empty() || std::ranges::any_of(operations(), reaches);
}

std::span<const PlannedPart> Plan::Prepare(ShardId shard) {
  if (in_order_.empty()) {
    for (size_t i = 0; i < operation_count_; ++i) in_order_.push_back(&operations_[i]);
    std::ranges::sort(in_order_, {}, [](const RowOperation* operation) {
      return std::pair(operation->action == wire::PULL, operation->table.key);
    });
  }
  ShardPlan& own = shards_[Number(shard)];
  if (std::exchange(own.is_prepared, true)) return own.parts;
  std::ranges::sort(own.parts, {}, SortKey);
  CutRows(shard, own);
  std::ranges::sort(own.parts, {}, SortKey);
  NarrowParts(own);
  return own.parts;
}

bool Plan::IsNarrow(const Target& target, wire::Action action) const {
  return bfloat16_ && (action == wire::PUSH || action == wire::PULL) &&
         target.spec->dtype == DType::kFloat32 && target.spec->rule.kind != RuleKind::kNone;
}

void Plan::NarrowParts(ShardPlan& shard) {
  const auto half_of = [](const PlannedPart& part) {
    return (part.values.size() + part.answer.size()) / 2;
  };
  size_t bytes = 0;
  for (const PlannedPart& part : shard.parts)
    bytes += part.bfloat16 ? wire::Padded(half_of(part)) : 0;
  if (bytes == 0) return;
  MutableBytes unused = shard.halves.Resize(bytes);
  for (PlannedPart& part : shard.parts) {
    if (!part.bfloat16) continue;
    const MutableBytes halves = unused.first(half_of(part));
    unused = unused.subspan(wire::Padded(halves.size()));
    if (part.action == wire::PULL) {
      part.wide_answer = std::exchange(part.answer, halves);
    } else {
      Narrow(As<float>(std::exchange(part.values, halves)), AsMutable<uint16_t>(halves).data());
    }
  }
}

void Plan::Deliver(ShardId shard) const {
  for (const PlannedPart& part : parts(shard)) {
    if (part.bfloat16) Widen(As<uint16_t>(part.answer), AsMutable<float>(part.wide_answer).data());
  }
  for (const auto& [operation, id, first, count, rows] : shards_[Number(shard)].shares) {
    if (operation->action == wire::PULL && !operation->is_sliced())
      operation->batch.Scatter(id, {first, count}, rows, operation->out.data());
  }
}

}  // namespace gradwell
