#include "shard/held_parameter.h"

#include "base/fail.h"
#include "gradwell/hash.h"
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

void ReadFrom(const TensorBlocks& tensor, const wire::Part& part, Bytes /*input*/,
              Answers& answers) {
  if (part.action() != wire::PULL) RefuseAction(part);
  const Bytes block = tensor.Read(part.block());
  ExpectBytes(part.reply_bytes(), block.size());
  answers.Lend(block);
}

void ReadFrom(const TableRows& table, const wire::Part& part, Bytes input, Answers& answers) {
  if (part.action() == wire::PULL) {
    ExpectBytes(input.size(), IdBytes(part));
    table.Read(As<uint64_t>(input).first(part.rows()),
               AsMutable<float>(Answer(part, ValueBytes(part, table), answers)));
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

void WriteTo(TensorBlocks& tensor, const Rule& rule, const wire::Part& part, Bytes input) {
  if (part.action() == wire::PUSH) {
    tensor.Push(part.block(), rule, input);
  } else {
    tensor.Assign(part.block(), input);
  }
}

void WriteTo(TableRows& table, const Rule& rule, const wire::Part& part, Bytes input) {
  ExpectBytes(input.size(), IdBytes(part) + ValueBytes(part, table));
  const std::span<const uint64_t> ids = As<uint64_t>(input).first(part.rows());
  const std::span<const float> values = As<float>(input.subspan(IdBytes(part)));
  if (part.action() == wire::PUSH) {
    table.Push(ids, rule, values, /*starts_update=*/part.block() == 0);
  } else {
    table.Assign(ids, values);
  }
}

bool Save(const TensorBlocks& tensor, HeldParameter::Cursor& cursor, size_t /*max_bytes*/,
          wire::Chunk& chunk, Buffer& out) {
  if (cursor.next >= tensor.blocks().size()) return false;
  const TensorBlocks::Block& block = tensor.blocks()[cursor.next++];
  chunk.set_block(block.number);
  chunk.set_steps(block.steps);
  CopyBytes({block.record.get(), block.record_bytes}, out.Resize(block.record_bytes).data());
  return true;
}

bool Save(const TableRows& table, HeldParameter::Cursor& cursor, size_t max_bytes,
          wire::Chunk& chunk, Buffer& out) {
  const size_t record_bytes = table.record_size() * sizeof(float);
  const size_t wanted = std::max<size_t>(max_bytes / (record_bytes + sizeof(uint64_t)), 1);
  std::vector<uint64_t>& ids = cursor.ids;
  // The table may have been declared afresh since they were listed.
  std::erase_if(ids, [&](uint64_t id) { return table.index().Find(id) == RowIndex::kAbsent; });
  while (ids.size() < wanted && cursor.next < table.index().segment_count()) {
    std::array<uint64_t, RowIndex::kMaxSegmentIds> listed;
    ids.insert(ids.end(), listed.data(),
               listed.data() + table.index().ListSegment(cursor.next++, listed));
  }
  if (ids.empty()) return false;
  const std::span<const uint64_t> taken = std::span(ids).last(std::min(wanted, ids.size()));
  const size_t id_bytes = wire::Padded(taken.size_bytes());
  const MutableBytes bytes = out.Resize(id_bytes + taken.size() * record_bytes);
  std::fill_n(bytes.begin(), id_bytes, std::byte{0});
  CopyBytes(std::as_bytes(taken), bytes.data());
  table.ReadRecords(taken, AsMutable<float>(bytes.subspan(id_bytes)));
  chunk.set_rows(static_cast<uint32_t>(taken.size()));
  ids.resize(ids.size() - taken.size());
  return true;
}

void Load(TensorBlocks& tensor, const wire::Chunk& chunk, Bytes bytes) {
  tensor.Restore(chunk.block(), bytes, chunk.steps());
}

void Load(TableRows& table, const wire::Chunk& chunk, Bytes bytes) {
  const size_t id_bytes = wire::Padded(chunk.rows() * sizeof(uint64_t));
  const size_t values = chunk.rows() * table.record_size();
  ExpectBytes(bytes.size(), id_bytes + wire::Padded(values * sizeof(float)));
  table.WriteRecords(As<uint64_t>(bytes).first(chunk.rows()),
                     As<float>(bytes.subspan(id_bytes)).first(values));
}

}  // namespace

HeldParameter::HeldParameter(Spec spec, Term term, ShardId shard, uint32_t shard_count,
                             MemoryPool& pool)
    : spec_(std::move(spec)),
      term_(term),
      values_(spec_.is_table ? Values(TableRows(spec_, pool))
                             : Values(TensorBlocks(spec_, shard, shard_count, pool))) {}

void HeldParameter::Read(const wire::Part& part, Bytes input, Answers& answers) const {
  std::visit([&](const auto& values) { ReadFrom(values, part, input, answers); }, values_);
}

void HeldParameter::Write(const wire::Part& part, Bytes input) {
  if (part.action() == wire::SET_RATE) {
    spec_.rule.lr = wire::Decode(part.rate());
  } else if (part.action() == wire::PUSH || part.action() == wire::ASSIGN) {
    std::visit([&](auto& values) { WriteTo(values, spec_.rule, part, input); }, values_);
  } else {
    RefuseAction(part);
  }
}

bool HeldParameter::SaveValues(Cursor& cursor, size_t max_bytes, wire::Chunk& chunk,
                               Buffer& out) const {
  return std::visit([&](const auto& values) { return Save(values, cursor, max_bytes, chunk, out); },
                    values_);
}

void HeldParameter::LoadValues(const wire::Chunk& chunk, Bytes bytes) {
  std::visit([&](auto& values) { Load(values, chunk, bytes); }, values_);
}

void HeldParameter::SaveHead(wire::ShardHead::Parameter& out) const {
  wire::Encode(spec_, *out.mutable_spec());
  out.set_term(Number(term_));
  out.set_sealed(sealed_);
  if (const auto* table = std::get_if<TableRows>(&values_)) out.set_steps(table->steps());
}

void HeldParameter::LoadHead(const wire::ShardHead::Parameter& in) {
  sealed_ = in.sealed();
  if (auto* table = std::get_if<TableRows>(&values_)) table->set_steps(in.steps());
}

uint64_t HeldParameter::Digest() const {
  uint64_t sum = 0;
  Buffer buffer;
  wire::Chunk chunk;
  for (Cursor cursor; SaveValues(cursor, kBlockBytes, chunk, buffer);) {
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
