#include "param/table_rows.h"

#include <algorithm>
#include <bit>

#include "base/check.h"
#include "base/fail.h"
#include "param/anchor.h"
#include "param/copy_row.h"
#include "param/kernels.h"

namespace gradwell {
namespace {

// Small, because every shard of every table has one that is partly empty.
constexpr size_t kSlabBytes = 32 * kKiB;

uint32_t SlabShift(size_t record_bytes) {
  const size_t records = std::max<size_t>(kSlabBytes / record_bytes, 1);
  return static_cast<uint32_t>(std::bit_width(records)) - 1;
}

}  // namespace

TableRows::TableRows(const Spec& spec, MemoryPool& pool)
    : pool_(&pool),
      dim_(spec.elements()),
      record_size_(dim_ + spec.rule.StateSize(dim_, dim_)),
      slab_shift_(SlabShift(record_size_ * sizeof(float))),
      initial_state_(static_cast<float>(spec.rule.initial_accumulator)),
      initial_rows_(spec.init, spec.name),
      index_(pool),
      changes_(record_size_) {}

void TableRows::Read(std::span<const uint64_t> ids, std::span<float> out) const {
  GRADWELL_CHECK(out.size() == ids.size() * dim_);
  const std::span<float*> records = Locate(ids);
  const size_t dim = dim_;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (records[i] != nullptr) {
      CopyRow(records[i], dim, &out[i * dim]);
    } else {
      initial_rows_.Fill(ids[i], out.subspan(i * dim, dim));
    }
  }
}

void TableRows::CreateMissing(std::span<const uint64_t> ids) {
  LocateForWrite(ids, Start::kInitial);
}

void TableRows::Assign(std::span<const uint64_t> ids, std::span<const float> values,
                       const Rule& rule) {
  GRADWELL_CHECK(values.size() == ids.size() * dim_);
  const std::span<float*> records = LocateForWrite(ids, Start::kInitial);
  for (size_t i = 0; i < ids.size(); ++i) CopyRow(&values[i * dim_], dim_, records[i]);
  if (rule.kind != RuleKind::kFtrl) return;
  const Step<float> step(rule, steps_);
  for (float* record : records) AnchorFtrl(step, record, dim_);
}

void TableRows::Push(std::span<const uint64_t> ids, const Rule& rule,
                     std::span<const float> gradients, bool starts_update) {
  GRADWELL_CHECK(gradients.size() == ids.size() * dim_);
  if (rule.kind == RuleKind::kNone) Fail("the table has no optimizer");
  const std::span<float*> records = LocateForWrite(ids, Start::kInitial);
  if (starts_update || steps_ == 0) ++steps_;
  if (ids.empty()) return;
  ApplyStep(Step<float>(rule, steps_ - 1), Records<float>{records, gradients.data(), dim_, dim_});
}

void TableRows::ReadRecords(std::span<const uint64_t> ids, std::span<float> out) const {
  GRADWELL_CHECK(out.size() == ids.size() * record_size_);
  const std::span<float*> records = Locate(ids);
  for (size_t i = 0; i < ids.size(); ++i) CopyRow(records[i], record_size_, &out[i * record_size_]);
}

void TableRows::WriteRecords(std::span<const uint64_t> ids, std::span<const float> values) {
  GRADWELL_CHECK(values.size() == ids.size() * record_size_);
  const std::span<float*> records = LocateForWrite(ids, Start::kUnset);
  for (size_t i = 0; i < ids.size(); ++i)
    CopyRow(&values[i * record_size_], record_size_, records[i]);
}

bool TableRows::TakeFrozen(size_t& segment, size_t max_rows, std::vector<FrozenRow>& out) {
  constexpr size_t kMostSegments = 128;
  out.clear();
  changes_.TakeKept(max_rows, out);
  const RecordPlacement place = Placement();
  for (const size_t end = segment + kMostSegments; segment < end && changes_.frozen_count() > 0;
       ++segment) {
    index_.VisitSegment(segment, [&](uint64_t id, uint32_t row) {
      if (out.size() == max_rows || !changes_.IsFrozen(row)) return;
      changes_.Release(row);
      out.push_back({id, place.Of(row)});
    });
    if (out.size() == max_rows) break;  // The segment may have more.
  }
  return !out.empty() || changes_.frozen_count() > 0;
}

// Lookups wait on memory, so this keeps many loads in flight: index buckets ahead of their use, and
// records as soon as they are known. It loads optimizer state for a pull too, because that costs
// little while the page is at hand, and a push to the same rows usually follows.
template <class OnFound>
std::span<float*> TableRows::Locate(std::span<const uint64_t> ids, OnFound on_found) const {
  thread_local std::vector<float*> scratch;
  if (scratch.size() < ids.size()) scratch.resize(ids.size());
  const std::span<float*> records(scratch.data(), ids.size());
  // The first cache line and the last. The hardware follows a longer record by itself.
  index_.FindAll(ids, [records, on_found, place = Placement()](size_t i, uint32_t row) {
    if (row == RowIndex::kAbsent) {
      records[i] = nullptr;
      return;
    }
    float* const record = records[i] = place.Of(row);
    __builtin_prefetch(record, /*rw=*/0, /*locality=*/2);
    __builtin_prefetch(record + place.record_size - 1, /*rw=*/0, /*locality=*/2);
    on_found(i, row, record);
  });
  return records;
}

std::span<float*> TableRows::Locate(std::span<const uint64_t> ids) const {
  return Locate(ids, [](size_t /*i*/, uint32_t /*row*/, const float* /*record*/) {});
}

std::span<float*> TableRows::LocateForWrite(std::span<const uint64_t> ids, Start start) {
  const auto note = [this, ids](size_t i, uint32_t row, const float* record) {
    changes_.BeforeWrite(ids[i], row, record);
  };
  const std::span<float*> records = changes_.tracking() ? Locate(ids, note) : Locate(ids);
  if (std::find(records.begin(), records.end(), nullptr) == records.end()) return records;
  const uint32_t old_size = size_;
  try {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (records[i] == nullptr) records[i] = Create(ids[i], start);
    }
  } catch (...) {
    for (const uint64_t id : ids) {
      const uint32_t row = index_.Find(id);
      if (row != RowIndex::kAbsent && row >= old_size) index_.Erase(id);
    }
    size_ = old_size;
    throw;
  }
  return records;
}

float* TableRows::Create(uint64_t id, Start start) {
  // A peer that repeats an id must not be able to give it two rows.
  if (const uint32_t row = index_.Find(id); row != RowIndex::kAbsent) return Placement().Of(row);
  if (size_ == RowIndex::kAbsent) {
    Fail<ResourceExhausted>("a shard holds at most {} rows of a table (use more shards)", size_);
  }
  if (size_ >> slab_shift_ == slabs_.size()) {
    slabs_.push_back(pool_->Allocate((record_size_ * sizeof(float)) << slab_shift_));
  }
  index_.Insert(id, size_);
  float* record = Placement().Of(size_++);
  if (start == Start::kUnset) return record;
  initial_rows_.Fill(id, {record, dim_});
  std::fill(record + dim_, record + record_size_, initial_state_);
  return record;
}

}  // namespace gradwell
