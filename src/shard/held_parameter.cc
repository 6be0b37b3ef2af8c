#include "shard/held_parameter.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "gradwell/hash.h"
#include "param/bfloat16.h"
#include "param/copy_row.h"
#include "param/dtype.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

void ExpectBytes(size_t actual, size_t expected) {
  if (actual != expected) Fail("the part has {} bytes where {} belong", actual, expected);
}

[[noreturn]] void RefuseAction(const wire::Part& part) {
  Fail("action {} does not apply to this parameter", static_cast<int>(part.action()));
}

size_t IdBytes(const wire::Part& part) { return wire::Padded(part.rows() * sizeof(uint64_t)); }

size_t ValueBytes(const wire::Part& part, const TableRows& table) {
  return part.rows() * table.dim() * sizeof(float);
}

MutableBytes Answer(const wire::Part& part, size_t size, Answers& answers) {
  ExpectBytes(part.reply_bytes(), size);
  return answers.Append(size);
}

void AnswerNarrow(const wire::Part& part, std::span<const float> values, Answers& answers) {
  Narrow(values, AsMutable<uint16_t>(Answer(part, values.size_bytes() / 2, answers)).data());
}

MutableBytes ScratchBytes(size_t size) {
  thread_local Buffer buffer;
  return buffer.Resize(size);
}

void ReadFrom(const TensorBlocks& tensor, const wire::Part& part, Bytes /*input*/,
              Answers& answers) {
  if (part.action() != wire::PULL) RefuseAction(part);
  const Bytes block = tensor.Read(part.block());
  if (part.bfloat16()) return AnswerNarrow(part, As<float>(block), answers);
  ExpectBytes(part.reply_bytes(), block.size());
  answers.Lend(block);
}

void ReadFrom(const TableRows& table, const wire::Part& part, Bytes input, Answers& answers) {
  if (part.action() == wire::PULL) {
    ExpectBytes(input.size(), IdBytes(part));
    const size_t size = ValueBytes(part, table);
    ExpectBytes(part.reply_bytes(), part.bfloat16() ? size / 2 : size);
    const auto rows = AsMutable<float>(part.bfloat16() ? ScratchBytes(size) : answers.Append(size));
    table.Read(As<uint64_t>(input).first(part.rows()), rows);
    if (part.bfloat16()) AnswerNarrow(part, rows, answers);
  } else if (part.action() == wire::COUNT_ROWS) {
    AsMutable<uint64_t>(Answer(part, sizeof(uint64_t), answers))[0] = table.size();
  } else if (part.action() == wire::LIST_IDS) {
    wire::IdPage& page = AsMutable<wire::IdPage>(Answer(part, sizeof(wire::IdPage), answers))[0];
    page = {.page_count = table.index().segment_count()};
    if (part.block() < page.page_count)
      page.size = table.index().ListSegment(part.block(), page.ids);
  } else {
    RefuseAction(part);
  }
}

void WriteTo(TensorBlocks& tensor, const RuleAt& rule, const wire::Part& part, Bytes input) {
  if (part.action() == wire::ERASE) RefuseAction(part);
  if (part.action() == wire::PUSH) {
    tensor.Push(part.block(), rule, input);
  } else {
    tensor.Assign(part.block(), input, rule);
  }
}

void WriteTo(TableRows& table, const RuleAt& rule, const wire::Part& part, Bytes input) {
  const bool erases = part.action() == wire::ERASE;
  ExpectBytes(input.size(), IdBytes(part) + (erases ? 0 : ValueBytes(part, table)));
  const std::span<const uint64_t> ids = As<uint64_t>(input).first(part.rows());
  if (erases) return table.Erase(ids);
  const std::span<const float> values = As<float>(input.subspan(IdBytes(part)));
  if (part.action() == wire::PUSH) {
    table.Push(ids, rule, values, /*starts_update=*/part.block() == 0);
  } else {
    table.Assign(ids, values, rule);
  }
}

bool Save(const TensorBlocks& tensor, HeldParameter::Cursor& cursor, size_t /*max_bytes*/,
          Fetch& /*fetch*/, wire::Chunk& chunk, Buffer& out) {
  if (cursor.next >= tensor.blocks().size()) return false;
  const TensorBlocks::Block& block = tensor.blocks()[cursor.next++];
  chunk.set_block(block.number);
  chunk.set_steps(block.steps);
  CopyBytes({block.record.get(), block.record_bytes}, out.Resize(block.record_bytes).data());
  return true;
}

size_t RowsIn(size_t bytes, const RowStore& table) {
  return std::max<size_t>(bytes / (table.record_size() * sizeof(float) + sizeof(uint64_t)), 1);
}

// Returns the room for the ids and for the records.
std::pair<std::span<uint64_t>, std::span<float>> LayOutRows(size_t rows, const RowStore& table,
                                                            wire::Chunk& chunk, Buffer& out) {
  chunk.set_rows(static_cast<uint32_t>(rows));
  const size_t id_bytes = wire::Padded(rows * sizeof(uint64_t));
  const MutableBytes bytes = out.Resize(id_bytes + rows * table.record_size() * sizeof(float));
  const std::span<uint64_t> ids = AsMutable<uint64_t>(bytes.first(id_bytes));
  std::fill(ids.begin() + static_cast<ptrdiff_t>(rows), ids.end(), 0);
  return {ids, AsMutable<float>(bytes.subspan(id_bytes))};
}

bool Save(const RowStore& table, HeldParameter::Cursor& cursor, size_t max_bytes, Fetch& fetch,
          wire::Chunk& chunk, Buffer& out) {
  const size_t wanted = RowsIn(max_bytes, table);
  std::vector<uint64_t>& ids = cursor.ids;
  std::erase_if(ids, [&](uint64_t id) { return !table.Contains(id); });
  while (ids.size() < wanted && cursor.next < table.index().segment_count()) {
    std::array<uint64_t, RowIndex::kMaxSegmentIds> listed;
    ids.insert(ids.end(), listed.data(),
               listed.data() + table.index().ListSegment(cursor.next++, listed));
  }
  if (ids.empty()) return false;
  const std::span<const uint64_t> taken = std::span(ids).last(std::min(wanted, ids.size()));
  if (table.has_spilled() && !table.Want(table.FindRows(taken), fetch)) return true;
  const auto [chunk_ids, records] = LayOutRows(taken.size(), table, chunk, out);
  std::copy(taken.begin(), taken.end(), chunk_ids.begin());
  const size_t size = table.record_size();
  const Located found = table.Locate(taken);
  for (size_t i = 0; i < taken.size(); ++i) {
    PrefetchRecord(found.AheadOf(i), size);
    CopyRow(found.records[i], size, &records[i * size]);
  }
  table.DropUnused(found.rows);
  ids.resize(ids.size() - taken.size());
  return true;
}

bool Take(TensorBlocks& tensor, HeldParameter::Cursor& cursor, size_t /*max_bytes*/,
          Fetch& /*fetch*/, wire::Chunk& chunk, Buffer& out) {
  const std::optional<TensorBlocks::FrozenBlock> block = tensor.TakeFrozen(cursor.next, out);
  if (!block) return false;
  chunk.set_block(block->number);
  chunk.set_steps(block->steps);
  return true;
}

bool Take(RowStore& table, HeldParameter::Cursor& cursor, size_t max_bytes, Fetch& fetch,
          wire::Chunk& chunk, Buffer& out) {
  constexpr size_t kAhead = 16;
  std::vector<FrozenRow>& rows = cursor.frozen;
  if (!table.TakeFrozen(cursor.next, RowsIn(max_bytes, table), fetch, rows)) return false;
  const auto [ids, records] = LayOutRows(rows.size(), table, chunk, out);
  const size_t size = table.record_size();
  for (size_t i = 0; i < rows.size(); ++i) {
    const float* const coming = rows[std::min(i + kAhead, rows.size() - 1)].record;
    __builtin_prefetch(coming);
    __builtin_prefetch(coming + size - 1);
    ids[i] = rows[i].id;
    CopyRow(rows[i].record, size, &records[i * size]);
  }
  return true;
}

// Goes through a table's stores in turn, for as long as `take` gets a chunk from each.
template <class Table, class TakeFrom>
bool FromEachKind(Table& table, HeldParameter::Cursor& cursor, wire::Chunk& chunk, TakeFrom take) {
  for (; cursor.kind < TableRows::kKindCount;
       cursor = {.layout = cursor.layout, .kind = cursor.kind + 1}) {
    chunk.set_candidates(cursor.kind == TableRows::kCandidates);
    if (take(table.store(static_cast<TableRows::Kind>(cursor.kind)))) return true;
  }
  return false;
}

bool Save(const TableRows& table, HeldParameter::Cursor& cursor, size_t max_bytes, Fetch& fetch,
          wire::Chunk& chunk, Buffer& out) {
  return FromEachKind(table, cursor, chunk, [&](const RowStore& store) {
    return Save(store, cursor, max_bytes, fetch, chunk, out);
  });
}

bool Take(TableRows& table, HeldParameter::Cursor& cursor, size_t max_bytes, Fetch& fetch,
          wire::Chunk& chunk, Buffer& out) {
  for (const TableRows::Kind kind : {TableRows::kCandidates, TableRows::kRows}) {
    const std::vector<uint64_t> ids =
        table.store(kind).TakeEvicted(DivideUp(max_bytes, sizeof(uint64_t)));
    if (ids.empty()) continue;
    chunk.set_kind(wire::Chunk::EVICTED);
    chunk.set_rows(static_cast<uint32_t>(ids.size()));
    CopyBytes(std::as_bytes(std::span(ids)), out.Resize(ids.size() * sizeof(uint64_t)).data());
    return true;
  }
  return FromEachKind(table, cursor, chunk, [&](RowStore& store) {
    return Take(store, cursor, max_bytes, fetch, chunk, out);
  });
}

void Load(TensorBlocks& tensor, const wire::Chunk& chunk, Bytes bytes) {
  tensor.Restore(chunk.block(), bytes, chunk.steps());
}

void Load(TableRows& table, const wire::Chunk& chunk, Bytes bytes) {
  if (chunk.kind() == wire::Chunk::EVICTED) return table.Erase(RowChunk(chunk, bytes, 0).ids);
  const TableRows::Kind kind = chunk.candidates() ? TableRows::kCandidates : TableRows::kRows;
  const RowChunk rows(chunk, bytes, table.store(kind).record_size());
  table.WriteRecords(kind, rows.ids, rows.records);
}

}  // namespace

RowChunk::RowChunk(const wire::Chunk& chunk, Bytes bytes, size_t record_size) {
  const size_t id_bytes = wire::Padded(chunk.rows() * sizeof(uint64_t));
  const size_t values = chunk.rows() * record_size;
  ExpectBytes(bytes.size(), id_bytes + wire::Padded(values * sizeof(float)));
  ids = As<uint64_t>(bytes).first(chunk.rows());
  records = As<float>(bytes.subspan(id_bytes)).first(values);
}

HeldParameter::HeldParameter(Spec spec, Term term, ShardId shard, uint32_t shard_count,
                             MemoryPool& pool)
    : spec_(std::move(spec)),
      term_(term),
      values_(spec_.is_table ? Values(TableRows(spec_, pool, shard, shard_count))
                             : Values(TensorBlocks(spec_, shard, shard_count, pool))),
      shard_(shard),
      shard_count_(shard_count) {}

bool HeldParameter::HasLayoutOf(const Spec& spec) const {
  return spec.has_ages() == spec_.has_ages() &&
         spec.rule.StateSize(1, 1) == spec_.rule.StateSize(1, 1);
}

HeldParameter HeldParameter::Rebuilt(Spec spec, bool keeps_state, MemoryPool& pool) const {
  HeldParameter rebuilt(std::move(spec), term_, shard_, shard_count_, pool);
  rebuilt.sealed_ = sealed_;
  rebuilt.layout_ = layout_ + 1;
  rebuilt.opened_ = opened_;
  std::visit(
      [&]<class Kind>(Kind& values) { values.CopyFrom(std::get<Kind>(values_), keeps_state); },
      rebuilt.values_);
  return rebuilt;
}

void HeldParameter::Adopt(Spec spec) {
  spec_ = std::move(spec);
  if (TableRows* const rows = table()) rows->Adopt(spec_, shard_, shard_count_);
}

uint64_t HeldParameter::steps() const {
  if (const auto* table = std::get_if<TableRows>(&values_)) return table->steps();
  const std::vector<TensorBlocks::Block>& blocks = std::get<TensorBlocks>(values_).blocks();
  return blocks.empty() ? 0 : blocks.front().steps;
}

void HeldParameter::Read(const wire::Part& part, Bytes input, Answers& answers) const {
  if (part.action() == wire::COUNT_STEPS) {
    AsMutable<uint64_t>(Answer(part, sizeof(uint64_t), answers))[0] = steps();
    return;
  }
  if (part.bfloat16() && spec_.dtype != DType::kFloat32) Fail("only float32 travels as bfloat16");
  std::visit([&](const auto& values) { ReadFrom(values, part, input, answers); }, values_);
}

Bytes HeldParameter::Widened(const wire::Part& part, Bytes input) const {
  if (!part.bfloat16()) return input;
  if (spec_.dtype != DType::kFloat32 || IdBytes(part) > input.size() || input.size() % 2 != 0)
    Fail("the part does not hold bfloat16 for this parameter");
  const Bytes halves = input.subspan(IdBytes(part));
  const MutableBytes wide = ScratchBytes(input.size() + halves.size());
  CopyBytes(input.first(IdBytes(part)), wide.data());
  Widen(As<uint16_t>(halves), AsMutable<float>(wide.subspan(IdBytes(part))).data());
  return wide;
}

wire::Part HeldParameter::WithoutPieces(const wire::Part& part, Bytes input, uint64_t pieces,
                                        Buffer& out) const {
  if (!spec_.is_table) RefuseAction(part);
  const size_t skipped = std::min<size_t>(pieces * RowsPerPiece(spec_.elements()), part.rows());
  wire::Part rest = part;
  rest.set_block(static_cast<uint32_t>(pieces));
  rest.set_rows(static_cast<uint32_t>(part.rows() - skipped));
  const std::span<const int64_t> ids = As<int64_t>(input).first(part.rows());
  std::vector<uint32_t> order(ids.size());
  std::iota(order.begin(), order.end(), 0);
  if (part.from_lookup()) std::ranges::sort(order, {}, [ids](uint32_t row) { return ids[row]; });
  const size_t row_bytes = spec_.bytes();
  const MutableBytes bytes = out.Resize(IdBytes(rest) + rest.rows() * row_bytes);
  std::ranges::fill(bytes.first(IdBytes(rest)), std::byte{0});
  for (size_t i = 0; i < rest.rows(); ++i) {
    const size_t row = order[skipped + i];
    AsMutable<int64_t>(bytes)[i] = ids[row];
    CopyBytes(input.subspan(IdBytes(part) + row * row_bytes, row_bytes),
              &bytes[IdBytes(rest) + i * row_bytes]);
  }
  return rest;
}

void HeldParameter::Write(const wire::Part& part, Bytes input, DatasetSteps dataset_steps) {
  if (part.action() == wire::SET_RATE) {
    opened_.SetRate(part.details(), spec_);
  } else if (part.action() == wire::PUSH || part.action() == wire::ASSIGN ||
             part.action() == wire::ERASE) {
    std::visit(
        [&](auto& values) {
          WriteTo(values, {spec_.rule, dataset_steps}, part, input);
        },
        values_);
  } else {
    RefuseAction(part);
  }
}

void HeldParameter::CheckWrite(const wire::Part& part, Bytes input) const {
  if (part.action() != wire::PUSH && part.action() != wire::ASSIGN) RefuseAction(part);
  if (part.action() == wire::PUSH && IsFloat(spec_.dtype) && spec_.rule.kind == RuleKind::kNone)
    Fail("it has no optimizer");
  const auto* table = std::get_if<TableRows>(&values_);
  ExpectBytes(input.size(), table != nullptr
                                ? IdBytes(part) + ValueBytes(part, *table)
                                : std::get<TensorBlocks>(values_).Read(part.block()).size());
}

void HeldParameter::MakeRoom(const wire::Part& part, Bytes input) {
  if (auto* table = std::get_if<TableRows>(&values_))
    table->MakeRoom(As<uint64_t>(input).first(part.rows()), part.action() == wire::PUSH);
}

bool HeldParameter::SaveValues(Cursor& cursor, size_t max_bytes, Fetch& fetch, wire::Chunk& chunk,
                               Buffer& out) const {
  if (cursor.layout != layout_) cursor = {.layout = layout_};
  return std::visit(
      [&](const auto& values) { return Save(values, cursor, max_bytes, fetch, chunk, out); },
      values_);
}

void HeldParameter::LoadValues(const wire::Chunk& chunk, Bytes bytes) {
  std::visit([&](auto& values) { Load(values, chunk, bytes); }, values_);
}

void HeldParameter::SaveHead(wire::ShardHead::Parameter& out) const {
  wire::Encode(spec_, *out.mutable_spec());
  out.set_term(Number(term_));
  out.set_sealed(sealed_);
  if (const auto* table = std::get_if<TableRows>(&values_)) {
    out.set_steps(table->steps());
    out.set_ticks(table->ticks());
    out.set_holds_evictions(table->holds_evictions());
  }
  if (opened_.state().ByteSizeLong() != 0) *out.mutable_opened() = opened_.state();
}

void HeldParameter::LoadHead(const wire::ShardHead::Parameter& in) {
  sealed_ = in.sealed();
  Spec spec = wire::Decode(in.spec());
  if (!spec_.CanBecome(spec) || !HasLayoutOf(spec))
    Fail("a snapshot continues a parameter that had other records");
  Adopt(std::move(spec));
  opened_.Load(in.opened());
  if (auto* table = std::get_if<TableRows>(&values_)) {
    table->set_counts(in.steps(), in.ticks());
    table->set_holds_evictions(in.holds_evictions());
    table->store(TableRows::kRows).Reserve(in.rows());
  }
}

size_t HeldParameter::memory_bytes() const {
  const auto* table = std::get_if<TableRows>(&values_);
  return table != nullptr ? table->memory_bytes() : bytes();
}

size_t HeldParameter::bytes() const {
  return std::visit([](const auto& values) { return values.bytes(); }, values_);
}

size_t HeldParameter::changed_bytes() const {
  return std::visit([](const auto& values) { return values.changed_bytes(); }, values_);
}

size_t HeldParameter::kept_bytes() const {
  return std::visit([](const auto& values) { return values.kept_bytes(); }, values_);
}

void HeldParameter::Freeze(bool only_changed, wire::ShardHead::Parameter& head) {
  if (const auto* table = std::get_if<TableRows>(&values_)) head.set_rows(table->size());
  std::visit(
      [&](auto& values) {
        head.set_continued(only_changed && values.tracks_changes());
        values.Freeze(head.continued());
      },
      values_);
}

void HeldParameter::Thaw() {
  std::visit([](auto& values) { values.Thaw(); }, values_);
}

bool HeldParameter::TakeFrozen(Cursor& cursor, size_t max_bytes, Fetch& fetch, wire::Chunk& chunk,
                               Buffer& out) {
  return std::visit(
      [&](auto& values) { return Take(values, cursor, max_bytes, fetch, chunk, out); }, values_);
}

ChangedList HeldParameter::TakeChanged() {
  notes_changes_ = true;
  TableRows* const rows = table();
  return rows != nullptr ? rows->store(TableRows::kRows).TakeChanged()
                         : ChangedList{std::get<TensorBlocks>(values_).TakeChanged()};
}

void HeldParameter::StopNotingChanges() {
  notes_changes_ = false;
  if (TableRows* const rows = table()) rows->store(TableRows::kRows).StopNotingChanges();
}

uint64_t HeldParameter::Digest() const {
  uint64_t sum = 0;
  Buffer buffer;
  wire::Chunk chunk;
  Fetch at_once;
  for (Cursor cursor; SaveValues(cursor, kBlockBytes, at_once, chunk, buffer);) {
    const Bytes bytes = buffer.bytes();
    if (!spec_.is_table) sum += Mix64(Mix64(chunk.block(), chunk.steps()), Hash(AsText(bytes)));
    const Bytes records = bytes.subspan(wire::Padded(chunk.rows() * sizeof(uint64_t)));
    for (size_t row = 0; row < chunk.rows(); ++row) {
      const size_t size = records.size() / chunk.rows();
      sum += Mix64(As<uint64_t>(bytes)[row], Hash(AsText(records.subspan(row * size, size))));
    }
  }
  return sum;
}

}  // namespace gradwell
