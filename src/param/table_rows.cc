#include "param/table_rows.h"

#include <algorithm>

#include "base/check.h"
#include "base/fail.h"
#include "gradwell/hash.h"
#include "param/anchor.h"
#include "param/kernels.h"
#include "param/trimming.h"

namespace gradwell {
namespace {

using Removal = RowStore::Removal;

Retention ShareOf(Retention whole, ShardId shard, uint32_t shard_count) {
  const bool gets_one_more = Number(shard) < whole.max_rows % shard_count;
  whole.max_rows = whole.max_rows / shard_count + (gets_one_more ? 1 : 0);
  return whole;
}

RecordLayout LayoutOf(size_t size, bool has_ages, bool may_spill) {
  if (!has_ages) return {.size = size, .may_spill = may_spill};
  return {size, Recency::kSpareFloats, RowAge::kFloats, may_spill};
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
      codec_(spec.codec()),
      has_ages_(spec.has_ages()),
      retention_(ShareOf(spec.retention, shard, shard_count)),
      stores_{RowStore(LayoutOf(RowAge::kFloats, /*has_ages=*/true, /*may_spill=*/false), pool),
              RowStore(LayoutOf(spec.record_size(), has_ages_, /*may_spill=*/true), pool)},
      weights_size_(spec.weights_size()),
      state_size_(spec.rule.StateSize(dim_, dim_)),
      rounding_seed_(Hash(spec.name)),
      pool_(&pool),
      initial_state_(static_cast<float>(spec.rule.initial_accumulator)),
      initial_rows_(spec.init, spec.name, spec.storage) {}

template <class Change>
void TableRows::ChangeNarrow(std::span<const uint64_t> ids, std::span<float* const> records,
                             bool at_random, Change change) {
  thread_local std::vector<float> wide;
  wide.resize(dim_ + state_size_);
  const std::span<float> weights(wide.data(), dim_);
  const uint64_t step_key = Mix64(rounding_seed_, steps_);
  for (size_t i = 0; i < ids.size(); ++i) {
    PrefetchRecord(records.data()[i + kRecordsAhead], stores_[kRows].stride());
    if (records[i] == nullptr) continue;
    auto* const encoded = reinterpret_cast<std::byte*>(records[i]);
    codec_.Decode(encoded, weights);
    CopyRow(records[i] + weights_size_, state_size_, wide.data() + dim_);
    change(i, wide.data());
    clamped_ += codec_.Clamp(weights);
    at_random ? codec_.EncodeAtRandom(weights, Mix64(step_key, ids[i]), encoded)
              : codec_.Encode(weights, encoded);
    CopyRow(wide.data() + dim_, state_size_, records[i] + weights_size_);
  }
}

void TableRows::Read(std::span<const uint64_t> ids, const Located& located,
                     std::span<float> out) const {
  GRADWELL_CHECK(out.size() == ids.size() * dim_);
  const std::span<float*> records = located.records;
  const size_t dim = dim_;
  const bool is_wide = !is_narrow();
  // Loading the optimizer state too costs little while its page is at hand, and a push usually
  // follows.
  const size_t stride = stores_[kRows].stride();
  for (size_t i = 0; i < ids.size(); ++i) {
    PrefetchRecord(located.AheadOf(i), stride);
    if (records[i] == nullptr) {
      initial_rows_.Fill(ids[i], out.subspan(i * dim, dim));
    } else if (is_wide) {
      CopyRow(records[i], dim, &out[i * dim]);
    } else {
      ReadWeights(records[i], &out[i * dim]);
    }
  }
}

void TableRows::Assign(std::span<const uint64_t> ids, std::span<const float> values,
                       const RuleAt& at) {
  GRADWELL_CHECK(values.size() == ids.size() * dim_);
  const Located located = stores_[kRows].Locate(ids);
  const std::span<float*> records = PrepareWrite(ids, located, /*is_push=*/false);
  const auto assign = [&](size_t i, float* record) { CopyRow(&values[i * dim_], dim_, record); };
  if (is_narrow()) {
    ChangeNarrow(ids, records, /*at_random=*/false, assign);
  } else {
    for (size_t i = 0; i < ids.size(); ++i) {
      PrefetchRecord(located.AheadOf(i), dim_);
      assign(i, records[i]);
    }
  }
  if (has_ages_) Touch(ids, records);
  holds_evictions_ = false;
  if (at.rule->kind != RuleKind::kFtrl) return;
  const Step<float> step(at, steps_);
  const auto anchor = [&](size_t /*i*/, float* record) { AnchorFtrl(step, record, dim_); };
  if (is_narrow()) return ChangeNarrow(ids, records, /*at_random=*/false, anchor);
  for (float* record : records) anchor(0, record);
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
  const Step<float> step(at, steps_ - 1);
  if (is_narrow()) {
    return ChangeNarrow(ids, records, /*at_random=*/true, [&](size_t i, float* wide) {
      ApplyStep(step, Records<float>{{&wide, 1}, &gradients[i * dim_], dim_, dim_});
    });
  }
  ApplyStep(step, retention_.min_count > 1 ? WithoutCandidates(records, gradients.data(), dim_)
                                           : Records<float>{records, gradients.data(), dim_, dim_,
                                                            stores_[kRows].stride()});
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
      Drop(kind, oldest->id, Removal::kEviction);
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
  steps_ = keeps_state ? old.steps_ : 0;
  ticks_ = old.ticks_ + (has_ages_ && !old.has_ages_ ? 1 : 0);
  holds_evictions_ = old.holds_evictions_ || retention_ != old.retention_;
  if (has_ages_) CopyStore(kCandidates, old, 0);
  CopyStore(kRows, old,
            weights_size_ + (keeps_state && state_size_ == old.state_size_ ? state_size_ : 0));
}

// It is one step of the shard, so it waits for the disk where it must.
void TableRows::CopyStore(Kind kind, const TableRows& old, size_t kept_size) {
  const RowStore& from = old.stores_[kind];
  RowStore& to = stores_[kind];
  const auto copy = [&](uint64_t id, uint32_t row) {
    float* const record = to.Create(id);
    if (kind == kRows) {
      CopyRow(from.At(row), kept_size, record);
      std::fill(record + kept_size, record + weights_size_ + state_size_, initial_state_);
    }
    if (!has_ages_) return;
    RowAge age = old.has_ages_ ? Recency::AgeOf(from, row)
                               : RowAge{ticks_, static_cast<uint32_t>(old.steps_)};
    if (age.tick != 0) age.step -= static_cast<uint32_t>(old.steps_ - steps_);
    age.StoreAt(record + to.record_size() - RowAge::kFloats);
    to.UpdateTail(to.index().Find(id));
  };
  to.Reserve(from.size());
  std::vector<uint32_t> rows;
  Fetch at_once;
  for (size_t segment = 0; segment < from.index().segment_count(); ++segment, rows.clear()) {
    from.index().VisitSegment(segment, [&](uint64_t /*id*/, uint32_t row) { rows.push_back(row); });
    from.Want(rows, at_once);
    from.index().VisitSegment(segment, copy);
    from.DropUnused(rows);
    if (to.can_spill()) TrimAndWait({{&to}}, *pool_);
  }
  recency_[kind].Forget();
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
  if (store.has_spilled()) {
    for (size_t i = 0; i < ids.size(); ++i) {
      CopyRow(&values[i * size], size, store.Overwrite(ids[i]));
      store.UpdateTail(store.index().Find(ids[i]));
      Drop(kCandidates, ids[i], Removal::kImplied);
    }
    return;
  }
  const Located located = store.Locate(ids);
  store.BeforeWrite(ids, located);
  const std::span<float*> records = located.records;
  for (size_t i = 0; i < ids.size(); ++i) {
    PrefetchRecord(located.AheadOf(i), size);
    // A peer that repeats an id must not be able to give it two records.
    CopyRow(&values[i * size], size, records[i] != nullptr ? records[i] : store.Overwrite(ids[i]));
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
  if (is_narrow()) {
    thread_local std::vector<float> weights;
    weights.resize(dim_);
    initial_rows_.Fill(id, weights);
    record[weights_size_ - 1] = 0;
    codec_.Encode(weights, reinterpret_cast<std::byte*>(record));
  } else {
    initial_rows_.Fill(id, {record, dim_});
  }
  std::fill_n(record + weights_size_, state_size_, initial_state_);
  if (has_ages_) RowAge().StoreAt(record + weights_size_ + state_size_);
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
