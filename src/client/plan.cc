#include "client/plan.h"

#include <algorithm>
#include <set>
#include <tuple>

#include <utility>
#include "param/bfloat16.h"
#include "param/sharding.h"
#include "wire/frame.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

// A tensor's block is read right after it is written, while it is still in the server's cache.
// Any piece of a table's update may hold a row that is asked for, so its reads come last.
auto SortKey(const PlannedPart& part) {
  const bool is_read = !wire::IsWrite(part.action);
  return std::tuple(part.target.key, is_read && part.rows > 0, part.block, is_read);
}

}  // namespace

void Plan::Clear() {
  for (ShardPlan& shard : shards_) {
    shard.parts.clear();
    shard.operations_cut = 0;
  }
  operation_count_ = 0;
  keeps_tables_whole_ = false;
}

void Plan::WriteRows(const Target& table, wire::Action action, std::span<const uint64_t> ids,
                     std::span<const float> values) {
  AddRows(table, action, ids).values = values;
}

void Plan::ReadRows(const Target& table, std::span<const uint64_t> ids, std::span<float> out) {
  AddRows(table, wire::PULL, ids).out = out;
}

Plan::RowOperation& Plan::AddRows(const Target& table, wire::Action action,
                                  std::span<const uint64_t> ids) {
  if (operation_count_ == operations_.size()) operations_.emplace_back();
  RowOperation& operation = operations_[operation_count_++];
  operation.table = table;
  operation.action = action;
  operation.bfloat16 = IsNarrow(table, action);
  operation.batch.GroupByShard(ids, action == wire::ERASE ? 0 : table.spec->elements(),
                               shard_count());
  return operation;
}

const RowBatch* Plan::CopyWrittenRows() {
  if (operation_count_ == 0) return nullptr;
  for (uint32_t shard = 0; shard < shard_count(); ++shard) CutRows(ShardId{shard});
  return &operations_[operation_count_ - 1].batch;
}

void Plan::CutRows(ShardId shard) {
  for (size_t& cut = shards_[Number(shard)].operations_cut; cut < operation_count_; ++cut) {
    CutRows(shard, operations_[cut]);
  }
}

void Plan::CutRows(ShardId shard, RowOperation& operation) {
  auto& [table, action, values, out, batch, bfloat16] = operation;
  batch.MergeDuplicates(shard);
  if (action == wire::PUSH) batch.Gather(shard, values, RowBatch::Duplicates::kSum);
  if (action == wire::ASSIGN) batch.Gather(shard, values, RowBatch::Duplicates::kKeepLast);

  const std::span<const uint64_t> ids = batch.ids(shard);
  const bool whole = keeps_tables_whole_ && action != wire::PULL;
  if (ids.empty() && action == wire::PUSH)
    Add(shard, {.action = action, .target = table, .whole = whole});

  const size_t dim = batch.dim();
  const size_t rows_per_part = whole ? ids.size() : RowsPerPiece(dim, piece_bytes_);
  for (size_t first = 0; first < ids.size(); first += rows_per_part) {
    const size_t count = std::min(rows_per_part, ids.size() - first);
    const MutableBytes rows =
        std::as_writable_bytes(batch.rows(shard).subspan(first * dim, count * dim));
    Add(shard, {.action = action,
                .target = table,
                .block = static_cast<uint32_t>(first / rows_per_part),
                .rows = static_cast<uint32_t>(count),
                .ids = {reinterpret_cast<const std::byte*>(&ids[first]),
                        wire::Padded(count * sizeof(uint64_t))},
                .values = action == wire::PULL ? MutableBytes() : rows,
                .answer = action == wire::PULL ? rows : MutableBytes(),
                .whole = whole,
                .bfloat16 = bfloat16});
  }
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
  const BlockLayout layout(*tensor.spec, shard_count());
  for (uint32_t block = 0; block < layout.block_count(); ++block) {
    Add(layout.ShardOf(block), {.action = wire::PULL,
                                .target = tensor,
                                .block = block,
                                .answer = layout.Cut(out, block),
                                .bfloat16 = IsNarrow(tensor, wire::PULL)});
  }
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
  return !parts(shard).empty() ||
         std::any_of(operations_.data(), operations_.data() + operation_count_, reaches);
}

std::span<const PlannedPart> Plan::Prepare(ShardId shard) {
  CutRows(shard);
  std::vector<PlannedPart>& parts = shards_[Number(shard)].parts;
  std::sort(parts.begin(), parts.end(),
            [](const PlannedPart& a, const PlannedPart& b) { return SortKey(a) < SortKey(b); });
  NarrowParts(shards_[Number(shard)]);
  return parts;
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
  for (const RowOperation& operation : std::span(operations_).first(operation_count_)) {
    if (operation.action == wire::PULL) operation.batch.Scatter(shard, operation.out);
  }
}

}  // namespace gradwell
