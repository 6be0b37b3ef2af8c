#include "param/table_rows.h"

#include <algorithm>

#include "base/check.h"
#include "base/fail.h"
#include "param/anchor.h"
#include "param/copy_row.h"
#include "param/kernels.h"

namespace gradwell {
namespace {

using Removal = RowStore::Removal;

Retention ShareOf(Retention whole, ShardId shard, uint32_t shard_count) {
  const bool gets_one_more = Number(shard) < whole.max_rows % shard_count;
  whole.max_rows = whole.max_rows / shard_count + (gets_one_more ? 1 : 0);
  return whole;
}

// Closes the gaps that candidates leave among the rows and their gradients.
Records<float> WithoutCandidates(std::span<float*> rows, const float* gradients, size_t dim) {
  thread_local std::vector<float> kept;
  kept.resize(rows.size() * dim);
  size_t count = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] == nullptr) continue;
    CopyRow(gradients + i * dim, dim, &kept[count * dim]);
    rows[count++] = rows[i];
  }
  return {rows.first(count), kept.data(), dim, dim};
}

}  // namespace

TableRows::TableRows(const Spec& spec, MemoryPool& pool, ShardId shard, uint32_t shard_count)
    : dim_(spec.elements()),
      has_ages_(spec.has_ages()),
      retention_(ShareOf(spec.retention, shard, shard_count)),
      stores_{RowStore(RowAge::kFloats, Recency::kSpareFloats, pool),
              RowStore(spec.record_size(), has_ages_ ? Recency::kSpareFloats : 0, pool)},
      state_size_(spec.rule.StateSize(dim_, dim_)),
      initial_state_(static_cast<float>(spec.rule.initial_accumulator)),
      initial_rows_(spec.init, spec.name) {}

void TableRows::Read(std::span<const uint64_t> ids, const Located& located,
                     std::span<float> out) const {
  GRADWELL_CHECK(out.size() == ids.size() * dim_);
  const std::span<float*> records = located.records;
  const size_t dim = dim_;
  // Loading the optimizer state too costs little while its page is at hand, and a push usually
  // follows.
  const size_t stride = stores_[kRows].stride();
  for (size_t i = 0; i < ids.size(); ++i) {
    PrefetchRecord(located.AheadOf(i), stride);
    if (records[i] != nullptr) {
      CopyRow(records[i], dim, &out[i * dim]);
    } else {
      initial_rows_.Fill(ids[i], out.subspan(i * dim, dim));
    }
  }
}

void TableRows::Assign(std::span<const uint64_t> ids, std::span<const float> values,
                       const RuleAt& at) {
  GRADWELL_CHECK(values.size() == ids.size() * dim_);
  const Located located = stores_[kRows].Locate(ids);
  const std::span<float*> records = PrepareWrite(ids, located, /*is_push=*/false);
  for (size_t i = 0; i < ids.size(); ++i) {
    PrefetchRecord(located.AheadOf(i), dim_);
    CopyRow(&values[i * dim_], dim_, records[i]);
  }
  if (has_ages_) Touch(ids, records);
  holds_evictions_ = false;
  if (at.rule->kind != RuleKind::kFtrl) return;
  const Step<float> step(at, steps_);
  for (float* record : records) AnchorFtrl(step, record, dim_);
}

void TableRows::Push(std::span<const uint64_t> ids, const Located& located, const RuleAt& at,
                     std::span<const float> gradients, bool starts_update) {
  GRADWELL_CHECK(gradients.size() == ids.size() * dim_);
  if (at.rule->kind == RuleKind::kNone) Fail("the table has no optimizer");
  const std::span<float*> records = PrepareWrite(ids, located, /*is_push=*/true);
  if (starts_update || steps_ == 0) ++steps_;
  holds_evictions_ = false;
  if (ids.empty()) return;
  if (has_ages_) Touch(ids, records);
  ApplyStep(Step<float>(at, steps_ - 1),
            retention_.min_count > 1
                ? WithoutCandidates(records, gradients.data(), dim_)
                : Records<float>{records, gradients.data(), dim_, dim_, stores_[kRows].stride()});
}

void TableRows::MakeRoom(std::span<const uint64_t> ids, bool is_push) {
  PrepareWrite(ids, stores_[kRows].Locate(ids), is_push);
}

void TableRows::Erase(std::span<const uint64_t> ids) {
  for (const uint64_t id : ids) {
    for (const Kind kind : {kCandidates, kRows}) Drop(kind, id, Removal::kNews);
  }
}

// Candidates have the same limits as rows, and a budget of their own.
void TableRows::Evict(std::vector<uint64_t>& evicted) {
  const auto [min_count, expire_after, max_rows] = retention_;
  if ((expire_after == 0 && max_rows == 0) || holds_evictions_) return;
  for (const Kind kind : {kCandidates, kRows}) {
    while (const std::optional<Recency::Entry> oldest = recency_[kind].Oldest(stores_[kind])) {
      const uint32_t unused_steps = static_cast<uint32_t>(steps_) - oldest->age.step;
      const bool has_expired = expire_after != 0 && unused_steps >= expire_after;
      if (!has_expired && (max_rows == 0 || stores_[kind].size() <= max_rows)) break;
      evicted.push_back(oldest->id);
      Drop(kind, oldest->id, Removal::kNews);
    }
  }
}

void TableRows::Adopt(const Spec& spec, ShardId shard, uint32_t shard_count) {
  const Retention share = ShareOf(spec.retention, shard, shard_count);
  holds_evictions_ |= std::exchange(retention_, share) != share;
  initial_state_ = static_cast<float>(spec.rule.initial_accumulator);
}

// Each record depends only on the old one, so a copy that has some of the rows gets the same.
void TableRows::CopyFrom(const TableRows& old, bool keeps_state) {
  const bool gains_ages = has_ages_ && !old.has_ages_;
  steps_ = keeps_state ? old.steps_ : 0;
  ticks_ = old.ticks_ + (gains_ages ? 1 : 0);
  holds_evictions_ = old.holds_evictions_ || retention_ != old.retention_;
  const size_t kept = dim_ + (keeps_state && state_size_ == old.state_size_ ? state_size_ : 0);
  for (const Kind kind : {kCandidates, kRows}) {
    const RowStore& from = old.stores_[kind];
    RowStore& to = stores_[kind];
    if (kind == kCandidates && !has_ages_) continue;
    const auto copy = [&](uint64_t id, uint32_t row) {
      float* const record = to.Create(id);
      if (kind == kRows) {
        CopyRow(from.At(row), kept, record);
        std::fill(record + kept, record + dim_ + state_size_, initial_state_);
      }
      if (!has_ages_) return;
      RowAge age = gains_ages ? RowAge{ticks_, static_cast<uint32_t>(old.steps_)}
                              : Recency::AgeOf(from, from.At(row));
      if (age.tick != 0) age.step -= static_cast<uint32_t>(old.steps_ - steps_);
      age.StoreAt(record + to.record_size() - RowAge::kFloats);
    };
    to.Reserve(from.size());
    for (size_t segment = 0; segment < from.index().segment_count(); ++segment)
      from.index().VisitSegment(segment, copy);
    recency_[kind].Forget();
  }
}

void TableRows::EraseUnwritten(std::span<const uint64_t> ids) {
  const RowStore& rows = stores_[kRows];
  std::vector<float> initial(rows.record_size());
  for (const uint64_t id : ids) {
    const uint32_t row = rows.index().Find(id);
    if (row == RowIndex::kAbsent) continue;
    FillInitial(id, initial.data());
    if (std::ranges::equal(std::as_bytes(std::span(initial)),
                           std::as_bytes(std::span(rows.At(row), initial.size())))) {
      Drop(kRows, id, Removal::kNews);
    }
  }
}

void TableRows::WriteRecords(Kind kind, std::span<const uint64_t> ids,
                             std::span<const float> values) {
  RowStore& store = stores_.at(kind);
  const size_t size = store.record_size();
  GRADWELL_CHECK(values.size() == ids.size() * size);
  recency_.at(kind).Forget();
  const Located located = store.Locate(ids);
  store.BeforeWrite(ids, located);
  const std::span<float*> records = located.records;
  for (size_t i = 0; i < ids.size(); ++i) {
    PrefetchRecord(located.AheadOf(i), size);
    // A peer that repeats an id must not be able to give it two records.
    float* record = records[i] != nullptr ? records[i] : store.FindForWrite(ids[i]);
    CopyRow(&values[i * size], size, record != nullptr ? record : store.Create(ids[i]));
    if (kind == kRows) Drop(kCandidates, ids[i], Removal::kImplied);
  }
}

bool TableRows::tracks_changes() const {
  return stores_[kCandidates].tracks_changes() && stores_[kRows].tracks_changes();
}

void TableRows::Freeze(bool only_changed) {
  for (RowStore& store : stores_) store.Freeze(only_changed);
}

void TableRows::Thaw() {
  for (RowStore& store : stores_) store.Thaw();
}

std::span<float*> TableRows::PrepareWrite(std::span<const uint64_t> ids, const Located& located,
                                          bool is_push) {
  stores_[kRows].BeforeWrite(ids, located);
  const std::span<float*> records = located.records;
  if (std::find(records.begin(), records.end(), nullptr) == records.end()) return records;
  thread_local std::vector<std::pair<Kind, uint64_t>> created;
  created.clear();
  created.reserve(ids.size());
  try {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (records[i] == nullptr) records[i] = CreateMissing(ids[i], is_push, created);
    }
  } catch (...) {
    for (const auto& [kind, id] : created) Drop(kind, id, Removal::kImplied);
    throw;
  }
  for (const auto& [kind, id] : created) {
    if (kind == kRows) Drop(kCandidates, id, Removal::kImplied);
  }
  return records;
}

float* TableRows::CreateMissing(uint64_t id, bool is_push,
                                std::vector<std::pair<Kind, uint64_t>>& created) {
  // The same id may have come earlier in the list.
  if (float* const row = stores_[kRows].FindForWrite(id)) return row;
  if (RowStore& candidates = stores_[kCandidates]; is_push && retention_.min_count > 1) {
    const float* const candidate = candidates.FindForWrite(id);
    if (candidate == nullptr) {
      RowAge().StoreAt(candidates.Create(id));
      created.emplace_back(kCandidates, id);
    }
    if (candidate == nullptr || RowAge::At(candidate).pushes < retention_.min_count - 1)
      return nullptr;
  }
  float* const record = stores_[kRows].Create(id);
  created.emplace_back(kRows, id);
  FillInitial(id, record);
  return record;
}

void TableRows::FillInitial(uint64_t id, float* record) const {
  initial_rows_.Fill(id, {record, dim_});
  std::fill_n(record + dim_, state_size_, initial_state_);
  if (has_ages_) RowAge().StoreAt(record + dim_ + state_size_);
}

void TableRows::Touch(std::span<const uint64_t> ids, std::span<float* const> rows) {
  for (size_t i = 0; i < ids.size(); ++i) {
    PrefetchRecord(rows.data()[i + kRecordsAhead], stores_[kRows].stride());
    RowAge age = {.tick = ++ticks_, .step = static_cast<uint32_t>(steps_)};
    if (rows[i] == nullptr)
      age.pushes = RowAge::At(stores_[kCandidates].FindForWrite(ids[i])).pushes + 1;
    const Kind kind = rows[i] == nullptr ? kCandidates : kRows;
    recency_[kind].Touch(stores_[kind], ids[i], age);
  }
}

void TableRows::Drop(Kind kind, uint64_t id, Removal removal) {
  RowStore& store = stores_.at(kind);
  if (!store.Contains(id)) return;
  if (has_ages_) recency_.at(kind).Remove(store, id);
  store.Erase(id, removal);
}

size_t TableRows::Sum(size_t (RowStore::*size)() const) const {
  return (stores_[kCandidates].*size)() + (stores_[kRows].*size)();
}

}  // namespace gradwell
