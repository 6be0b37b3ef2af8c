#include "data/round_plan.h"

#include <algorithm>

namespace gradwell {

RoundPlan::RoundPlan(const Manifest& manifest, const TaskPlan& tasks)
    : tasks_(&tasks),
      is_shuffled_(manifest.batching.shuffle),
      grid_{tasks.batches_per_pass(), manifest.batching.pacing.round_size} {}

const std::vector<RoundPlan::Stretch>& RoundPlan::StretchesOf(uint32_t pass) {
  constexpr size_t kMostPasses = 4;
  if (const auto found = stretches_.find(pass); found != stretches_.end()) return found->second;
  if (stretches_.size() == kMostPasses) stretches_.clear();
  std::vector<Stretch> stretches;
  uint64_t batches = 0;
  uint64_t next_place = 0;
  for (const auto& [place, own_batches] : tasks_->UnusualTasks(pass)) {
    if (stretches.empty() && place > 0) stretches.push_back({0, 0, tasks_->usual_batches()});
    batches += (place - next_place) * tasks_->usual_batches();
    stretches.push_back({batches, place, own_batches});
    batches += own_batches;
    next_place = place + 1;
  }
  return stretches_[pass] = std::move(stretches);
}

RoundPlan::Source RoundPlan::SourceOf(uint64_t ordinal) {
  const uint64_t rounds = grid_.rounds_per_pass();
  const auto pass = static_cast<uint32_t>(grid_.RoundOf(ordinal) / rounds);
  const uint64_t round = grid_.RoundOf(ordinal) % rounds;
  const uint32_t slot = grid_.SlotOf(ordinal);
  const uint64_t stripe_start = slot * (rounds - 1) + std::min(slot, grid_.SlotsIn(rounds - 1));
  const uint64_t batch = is_shuffled_ ? stripe_start + round : grid_.FirstOf(round) + slot;

  const std::vector<Stretch>& stretches = StretchesOf(pass);
  const auto starts_in_time = [&](const Stretch& each) { return each.first_batch <= batch; };
  const Stretch& stretch =
      *(std::partition_point(stretches.begin(), stretches.end(), starts_in_time) - 1);
  Source source = {pass * tasks_->tasks() + stretch.place, batch - stretch.first_batch + 1,
                   is_shuffled_ ? slot : 0};
  if (source.number <= stretch.own_batches) return source;
  const uint64_t beyond = source.number - 1 - stretch.own_batches;
  source.task += 1 + beyond / tasks_->usual_batches();
  source.number = 1 + beyond % tasks_->usual_batches();
  return source;
}

}  // namespace gradwell
