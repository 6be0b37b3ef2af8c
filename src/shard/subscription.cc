#include "shard/subscription.h"

#include <algorithm>
#include <iterator>

namespace gradwell {
namespace {

// Null if it was dropped or replaced since the last publication. The next one tells of that.
const HeldParameter* FindPublished(const Shard& shard, ParameterKey key) {
  const HeldParameter* const parameter = shard.parameter(key);
  return parameter != nullptr && parameter->notes_changes() ? parameter : nullptr;
}

// The places are as the index numbers them.
void FillRows(const TableRows& table, std::span<const uint64_t> ids,
              std::span<const uint32_t> places, wire::Change& change, ChangesFrame& frame) {
  const RowStore& store = table.store(TableRows::kRows);
  const auto erased = static_cast<size_t>(std::ranges::count(places, RowIndex::kAbsent));
  const size_t rows = ids.size() - erased;
  const size_t dim = table.dim();
  change.set_rows(static_cast<uint32_t>(rows));
  change.set_erased(static_cast<uint32_t>(erased));
  const size_t id_bytes = wire::Padded(ids.size_bytes());
  const MutableBytes bytes = frame.Append(id_bytes + rows * dim * sizeof(float));
  std::ranges::fill(bytes.first(id_bytes).subspan(ids.size_bytes()), std::byte{0});
  uint64_t* next_id = AsMutable<uint64_t>(bytes).data();
  uint64_t* next_erased = next_id + rows;
  float* next_row = AsMutable<float>(bytes.subspan(id_bytes)).data();
  for (size_t i = 0; i < ids.size(); ++i) {
    const uint32_t coming = places[std::min(i + kRecordsAhead, places.size() - 1)];
    if (coming != RowIndex::kAbsent) PrefetchRecord(store.At(coming), dim);
    *(places[i] != RowIndex::kAbsent ? next_id : next_erased)++ = ids[i];
    if (places[i] != RowIndex::kAbsent)
      table.ReadWeights(store.At(places[i]), std::exchange(next_row, next_row + dim));
  }
  store.DropUnused(places);
}

}  // namespace

void ChangesFrame::Clear() {
  message_.Clear();
  used_ = weight_ = 0;
}

// A change weighs enough to keep the message well within its limit.
wire::Change& ChangesFrame::Add(wire::Change::Kind kind, ShardId shard, ParameterKey parameter) {
  constexpr size_t kChangeWeight = 256;
  weight_ += kChangeWeight;
  wire::Change& change = *message_.add_changes();
  change.set_kind(kind);
  change.set_shard(Number(shard));
  change.set_parameter(Number(parameter));
  return change;
}

MutableBytes ChangesFrame::Append(size_t size) {
  const MutableBytes padded =
      buffer_.Resize(wire::kUsualPayloadBytes).subspan(used_, wire::Padded(size));
  std::ranges::fill(padded.subspan(size), std::byte{0});
  used_ += padded.size();
  weight_ += padded.size();
  message_.mutable_changes()->rbegin()->set_bytes(static_cast<uint32_t>(size));
  return padded.first(size);
}

Publication Publication::Take(Shard& shard) {
  Publication publication;
  for (const auto& [key, held] : shard.parameters()) {
    if (!held.sealed()) continue;
    publication.sealed.push_back(key);
    if (held.spec().is_table) publication.rows += held.rows();
    if (!held.notes_changes()) publication.fresh.push_back(key);
    if (ChangedList list = shard.parameter(key)->TakeChanged(); !list.ids.empty())
      publication.changed.push_back(std::make_shared<Changed>(Changed{key, std::move(list)}));
  }
  std::ranges::sort(publication.sealed);
  return publication;
}

void Publication::Stop(Shard& shard) {
  for (const auto& [key, held] : shard.parameters()) shard.parameter(key)->StopNotingChanges();
}

void Subscription::OnPublication(const Publication& publication) {
  std::vector<ParameterKey> gone;
  std::ranges::set_difference(sealed_, publication.sealed, std::back_inserter(gone));
  sealed_ = publication.sealed;
  for (const ParameterKey key : gone) {
    Forget(key);
    dropped_.push_back(key);
  }
  for (const ParameterKey key : stage_ == Stage::kUnpublished ? sealed_ : publication.fresh) {
    Forget(key);
    unsent_.insert(key);
  }
  stage_ = std::max(stage_, Stage::kPublished);
  for (const auto& changed : publication.changed) {
    if (is_behind_ || unsent_.contains(changed->parameter)) continue;
    backlog_.push_back(changed);
    backlog_ids_ += changed->list.ids.size();
  }
  if (backlog_ids_ <= publication.rows + kSpareBacklog) return;
  backlog_.clear();
  backlog_ids_ = sent_of_first_ = 0;
  is_behind_ = true;
}

void Subscription::Forget(ParameterKey parameter) {
  std::erase(dropped_, parameter);
  unsent_.erase(parameter);
  if (loading_ && loading_->parameter == parameter) loading_.reset();
  sent_of_first_ = 0;
  std::erase_if(backlog_, [&](const auto& changed) {
    if (changed->parameter == parameter) backlog_ids_ -= changed->list.ids.size();
    return changed->parameter == parameter;
  });
}

bool Subscription::AddChange(const Shard& shard, ChangesFrame& frame) {
  if (!dropped_.empty()) {
    frame.Add(wire::Change::DROP, shard_, dropped_.back());
    dropped_.pop_back();
    return true;
  }
  if (backlog_.empty() || is_waiting()) return false;
  const auto& [key, list] = *backlog_.front();
  const HeldParameter* const parameter = FindPublished(shard, key);
  if (parameter == nullptr) return false;
  sent_of_first_ = AddValues(key, *parameter, list, sent_of_first_, frame);
  if (sent_of_first_ < list.ids.size()) return true;
  backlog_ids_ -= std::exchange(sent_of_first_, 0);
  backlog_.pop_front();
  return true;
}

bool Subscription::AddLoad(const Shard& shard, ChangesFrame& frame) {
  if (stage_ == Stage::kUnpublished || is_waiting()) return false;
  if (stage_ == Stage::kPublished) {
    frame.Add(wire::Change::START, shard_);
    stage_ = Stage::kStarted;
    return true;
  }
  if (loading_ || !unsent_.empty()) {
    const ParameterKey key = loading_ ? loading_->parameter : *unsent_.begin();
    const HeldParameter* const parameter = FindPublished(shard, key);
    if (parameter == nullptr) return false;
    if (!loading_) {
      wire::Change& begin = frame.Add(wire::Change::BEGIN, shard_, key);
      wire::Encode(parameter->spec(), *begin.mutable_spec());
      begin.set_term(Number(parameter->term()));
      frame.Charge(8 * begin.ByteSizeLong());
      unsent_.erase(key);
      loading_ = Load{key};
    }
    ContinueLoad(*parameter, *loading_, frame);
    return true;
  }
  if (std::exchange(stage_, Stage::kLoaded) == Stage::kStarted) {
    frame.Add(wire::Change::LOADED, shard_);
    return true;
  }
  if (!std::exchange(is_behind_, false)) return false;
  unsent_.insert(sealed_.begin(), sealed_.end());
  return true;
}

void Subscription::ContinueLoad(const HeldParameter& parameter, Load& load, ChangesFrame& frame) {
  ChangedList& list = load.list;
  if (load.sent < list.ids.size()) {
    load.sent = AddValues(load.parameter, parameter, list, load.sent, frame);
    return;
  }
  load.sent = 0;
  list = {};
  const TableRows* const table = parameter.table();
  if (table != nullptr && load.next < table->index().segment_count()) {
    list.erasures = table->store(TableRows::kRows).erasures();
    table->index().VisitSegment(load.next++, [&](uint64_t id, uint32_t row) {
      list.ids.push_back(id);
      list.rows.push_back(row);
    });
  } else if (table == nullptr && load.next < parameter.tensor()->blocks().size()) {
    list.ids.push_back(parameter.tensor()->blocks()[load.next++].number);
  } else {
    frame.Add(wire::Change::END, shard_, load.parameter);
    loading_.reset();
  }
}

size_t Subscription::AddValues(ParameterKey key, const HeldParameter& parameter,
                               const ChangedList& list, size_t first, ChangesFrame& frame) {
  const TableRows* const table = parameter.table();
  if (table == nullptr) {
    const auto block = static_cast<uint32_t>(list.ids[first]);
    const Bytes weights = parameter.tensor()->Read(block);
    frame.Add(wire::Change::BLOCK, shard_, key).set_block(block);
    CopyBytes(weights, frame.Append(weights.size()).data());
    return first + 1;
  }
  const size_t count =
      std::min(list.ids.size() - first, RowsPerPiece(table->dim(), frame.usual_bytes() / 4));
  std::span<const uint64_t> ids = std::span(list.ids).subspan(first, count);
  std::span<const uint32_t> places = std::span(list.rows).subspan(first, count);
  frame.Charge(ids.size_bytes());
  ChangedList wanted;
  if (share_.parts > 1) {
    for (size_t i = 0; i < count; ++i) {
      if (!share_.Has(ids[i])) continue;
      wanted.ids.push_back(ids[i]);
      wanted.rows.push_back(places[i]);
    }
    ids = wanted.ids;
    places = wanted.rows;
  }
  const RowStore& store = table->store(TableRows::kRows);
  if (store.erasures() != list.erasures) places = store.FindRows(ids);
  if (!store.Want(places, fetch_) && fetch_.Start()) return first;
  fetch_.Release();
  if (!ids.empty())
    FillRows(*table, ids, places, frame.Add(wire::Change::ROWS, shard_, key), frame);
  return first + count;
}

}  // namespace gradwell
