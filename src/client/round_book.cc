#include "client/round_book.h"

#include <algorithm>

namespace gradwell {

std::shared_ptr<const NamedRounds> RoundBook::named() const {
  const std::lock_guard lock(mutex_);
  return named_;
}

void RoundBook::Name(Generation generation, const wire::Round& round) {
  const std::lock_guard lock(mutex_);
  if (named_ && named_->generation > generation) return;
  NamedRounds next = {generation, {round}};
  if (named_ && named_->generation == generation) {
    for (const wire::Round& known : named_->rounds) {
      if (known.dataset() != round.dataset()) {
        next.rounds.push_back(known);
      } else if (known.number() >= round.number()) {
        return;
      }
    }
  }
  named_ = std::make_shared<const NamedRounds>(std::move(next));
}

void RoundBook::Forget(DatasetId dataset) {
  const std::lock_guard lock(mutex_);
  if (!named_) return;
  NamedRounds next = *named_;
  std::erase_if(next.rounds,
                [&](const wire::Round& each) { return DatasetId{each.dataset()} == dataset; });
  named_ = std::make_shared<const NamedRounds>(std::move(next));
}

void RoundBook::SetHolding(const void* reader, bool holds) {
  const std::lock_guard lock(mutex_);
  if (holds) {
    holders_.insert(reader);
  } else if (holders_.erase(reader) != 0 && holders_.empty()) {
    pulled_for_batch_.clear();
  }
}

void RoundBook::NotePull(Generation generation, const NamedRounds* named,
                         std::span<const ParameterKey> parameters) {
  const std::lock_guard lock(mutex_);
  if (!holders_.empty()) pulled_for_batch_.insert(parameters.begin(), parameters.end());
  if (pulled_in_ > generation) return;
  if (std::exchange(pulled_in_, generation) != generation) pulled_rounds_.clear();
  if (named == nullptr || named->generation != generation) return;
  for (const wire::Round& round : named->rounds) {
    uint64_t& latest = pulled_rounds_[DatasetId{round.dataset()}];
    latest = std::max(latest, round.number());
  }
}

bool RoundBook::WasPulledForBatch(ParameterKey parameter) const {
  const std::lock_guard lock(mutex_);
  return pulled_for_batch_.contains(parameter);
}

bool RoundBook::PullsPrecede(Generation generation, DatasetId dataset, uint64_t round) const {
  const std::lock_guard lock(mutex_);
  if (pulled_in_ != generation) return pulled_in_ && pulled_in_ < generation;
  const auto found = pulled_rounds_.find(dataset);
  return (found == pulled_rounds_.end() ? 0 : found->second) < round;
}

}  // namespace gradwell
