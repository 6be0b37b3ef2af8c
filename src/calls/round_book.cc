#include "calls/round_book.h"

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
      } else if (std::pair(known.number(), known.ends()) >=
                 std::pair(round.number(), round.ends())) {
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

void RoundBook::NotePull(Generation generation, const std::shared_ptr<const NamedRounds>& named,
                         std::span<const ParameterKey> parameters) {
  const std::lock_guard lock(mutex_);
  if (!holders_.empty()) pulled_for_batch_.insert(parameters.begin(), parameters.end());
  for (const ParameterKey key : parameters) last_pulls_[key] = {generation, named};
}

void RoundBook::NoteBatchPushed(std::span<const ParameterKey> pulled_with_it) {
  const std::lock_guard lock(mutex_);
  pulled_for_batch_.clear();
  if (!holders_.empty()) pulled_for_batch_.insert(pulled_with_it.begin(), pulled_with_it.end());
}

bool RoundBook::WasPulledForBatch(ParameterKey parameter) const {
  const std::lock_guard lock(mutex_);
  return pulled_for_batch_.contains(parameter);
}

bool RoundBook::IsStale(ParameterKey parameter, Generation generation, DatasetId dataset,
                        uint64_t round) const {
  const std::lock_guard lock(mutex_);
  const auto found = last_pulls_.find(parameter);
  if (found == last_pulls_.end()) return false;
  const Pull& pull = found->second;
  if (pull.generation != generation) return pull.generation < generation;
  if (!pull.named || pull.named->generation != generation) return round > 0;
  const auto is_in_time = [&](const wire::Round& named) {
    return DatasetId{named.dataset()} == dataset && named.number() >= round;
  };
  return round > 0 && std::ranges::none_of(pull.named->rounds, is_in_time);
}

}  // namespace gradwell
