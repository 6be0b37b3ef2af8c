#include "calls/ledger.h"

#include <algorithm>

#include "gradwell/error.h"

namespace gradwell {

bool Ledger::NoteUpdate(Generation generation, const Exchange& exchange, uint32_t shard_count) {
  // Each call that gives up starts another.
  constexpr size_t kMaxStreams = 4096;
  const std::lock_guard lock(mutex_);
  if (generation < closed_below_) return false;
  if (contents_.streams.size() == kMaxStreams) {
    contents_.streams.clear();
    contents_.forgot_streams = true;
  }
  std::vector<uint64_t>& counts = contents_.streams[exchange.stream()];
  counts.resize(shard_count);
  for (uint32_t shard = 0; shard < shard_count; ++shard)
    counts[shard] = exchange.number(ShardId{shard});
  return true;
}

void Ledger::NoteParameter(const std::string& name, Term creator) {
  const std::lock_guard lock(mutex_);
  contents_.parameters.insert_or_assign(name, creator);
}

void Ledger::NoteDone(DoneKey key, const std::string& what) {
  const std::lock_guard lock(mutex_);
  contents_.done.try_emplace(key, what);
}

void Ledger::NoteEnded(const std::string& name, const DatasetRecord& dataset) {
  constexpr size_t kMostKept = 8;
  const std::lock_guard lock(mutex_);
  auto& ended = contents_.ended_datasets;
  std::erase(ended, std::pair(name, dataset));
  if (ended.size() == kMostKept) ended.pop_front();
  ended.emplace_back(name, dataset);
}

bool Ledger::HasOpened(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return contents_.parameters.contains(name);
}

Ledger::Contents Ledger::BeginAudit(Generation generation) {
  const std::lock_guard lock(mutex_);
  if (!loss_.empty()) throw DataLoss(loss_);
  closed_below_ = std::max(closed_below_, generation);
  return contents_;
}

void Ledger::Pass(Generation generation) {
  const std::lock_guard lock(mutex_);
  if (!loss_.empty()) throw DataLoss(loss_);
  audited_ = std::max(audited_.load(), generation);
}

void Ledger::FailAudit(const std::string& loss) {
  const std::lock_guard lock(mutex_);
  if (loss_.empty()) loss_ = loss;
  audited_ = Generation{};
  throw DataLoss(loss_);
}

}  // namespace gradwell
