#include "master/trainer_registry.h"

#include <set>

#include "monitor/timeline.h"

namespace gradwell {

void TrainerRegistry::Arrive(TrainerId trainer, ProcessName name, std::string dataset) {
  visits_[trainer] = {std::move(name), std::move(dataset)};
}

void TrainerRegistry::Hear(TrainerId trainer, const wire::TrainerReport& report) {
  constexpr size_t kMaxReports = 65536;
  if (reports_.size() < kMaxReports) reports_.emplace_back(visits_.at(trainer).name, report);
}

void TrainerRegistry::NoteDeath(TrainerId trainer, double time) {
  const auto& [name, dataset] = visits_.at(trainer);
  const Queue& queue = queues_->at(dataset);
  std::vector<uint64_t> held = queue.Holdings()[trainer];
  if (held.empty() || orphans_.size() >= Timeline::kMaxEvents) return;
  const AbandonedWork work = {static_cast<uint64_t>(trainer),      name,        dataset,
                              queue.dataset().pacing.has_rounds(), held.size(), time};
  orphans_.push_back({work, std::move(held)});
}

std::vector<AbandonedWork> TrainerRegistry::TakeAbandonedWork(double time) {
  std::vector<AbandonedWork> abandoned_work;
  for (Orphans& each : orphans_) {
    const Queue& queue = queues_->at(each.work.dataset);
    std::erase_if(each.ordinals, [&](uint64_t ordinal) { return !queue.IsUnattended(ordinal); });
    if (each.ordinals.empty()) each.work.made_good = time;
    abandoned_work.push_back(each.work);
  }
  std::erase_if(orphans_, [](const Orphans& each) { return each.ordinals.empty(); });
  return abandoned_work;
}

Reading TrainerRegistry::TakeReading() {
  Reading reading = {.reports = std::exchange(reports_, {})};
  for (const auto& [trainer, visit] : visits_) {
    if (visit.dataset.empty()) {
      reading.reporting.push_back(visit.name);
    } else {
      reading.holdings.try_emplace(visit.name, 0);
    }
  }
  for (const auto& [name, queue] : queues_->all()) {
    const DatasetRecord dataset = queue->dataset();
    std::set<uint64_t> in_progress;
    for (const auto& [trainer, ordinals] : queue->Holdings()) {
      if (visits_.contains(trainer)) reading.holdings[visits_.at(trainer).name] += ordinals.size();
      for (const uint64_t ordinal : ordinals)
        in_progress.insert(dataset.pacing.has_rounds() ? dataset.grid().RoundOf(ordinal) : ordinal);
    }
    reading.datasets.push_back({name, queue->Record(), in_progress.size()});
  }
  return reading;
}

}  // namespace gradwell
