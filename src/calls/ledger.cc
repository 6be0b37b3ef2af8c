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
  contents_.parameters.try_emplace(name, creator);
}

void Ledger::NoteInitialized(const std::string& group) {
  const std::lock_guard lock(mutex_);
  contents_.initialized_groups.insert(group);
}

void Ledger::NoteEnded(const std::string& dataset) {
  const std::lock_guard lock(mutex_);
  contents_.ended_datasets.insert(dataset);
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
