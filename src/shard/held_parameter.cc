#include "shard/held_parameter.h"

#include "base/fail.h"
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

}  // namespace gradwell
