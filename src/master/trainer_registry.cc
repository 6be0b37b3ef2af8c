#include "master/trainer_registry.h"

#include <set>

#include "monitor/timeline.h"

namespace gradwell {

void TrainerRegistry::Arrive(TrainerId trainer, ProcessName name, DatasetId dataset) {
  visits_[trainer] = {std::move(name), dataset};
}

void TrainerRegistry::Hear(TrainerId trainer, const wire::TrainerReport& report) {
  constexpr size_t kMaxReports = 65536;
  if (reports_.size() < kMaxReports) reports_.emplace_back(visits_.at(trainer).name, report);
}

void TrainerRegistry::NoteDeath(TrainerId trainer, double time) {
  const auto& [name, dataset] = visits_.at(trainer);
  const Queue* const queue = queues_->Find(dataset);
  if (queue == nullptr) return;
  std::vector<uint64_t> held = queue->Holdings()[trainer];
  if (held.empty() || orphans_.size() >= Timeline::kMaxEvents) return;
  const AbandonedWork work = {static_cast<uint64_t>(trainer),       name,        queue->name(),
                              queue->dataset().pacing.has_rounds(), held.size(), time};
  orphans_.push_back({work, dataset, std::move(held)});
}

std::vector<AbandonedWork> TrainerRegistry::TakeAbandonedWork(double time) {
  std::vector<AbandonedWork> abandoned_work;
  for (Orphans& each : orphans_) {
    const Queue* const queue = queues_->Find(each.dataset);
    std::erase_if(each.ordinals, [&](uint64_t ordinal) {
      return queue == nullptr || !queue->IsUnattended(ordinal);
    });
    if (each.ordinals.empty()) each.work.made_good = time;
    abandoned_work.push_back(each.work);
  }
  std::erase_if(orphans_, [](const Orphans& each) { return each.ordinals.empty(); });
  return abandoned_work;
}

Reading TrainerRegistry::TakeReading() {
  Reading reading = {.reports = std::exchange(reports_, {})};
  for (const auto& [trainer, visit] : visits_) {
    if (visit.dataset == DatasetId{}) {
      reading.reporting.push_back(visit.name);
    } else {
      reading.holdings.try_emplace(visit.name, 0);
    }
  }
  // A dataset is shown by its oldest extension that is being trained, or else by its newest.
  const auto rank = [](const QueueRecord& record) {
    const auto serial = static_cast<int64_t>(record.serial);
    return std::pair(!record.ended(), record.ended() ? serial : -serial);
  };
  std::map<std::string, QueueReading> shown;
  for (const auto& [id, queue] : queues_->all()) {
    const DatasetRecord dataset = queue->dataset();
    std::set<uint64_t> in_progress;
    for (const auto& [trainer, ordinals] : queue->Holdings()) {
      if (visits_.contains(trainer)) reading.holdings[visits_.at(trainer).name] += ordinals.size();
      for (const uint64_t ordinal : ordinals)
        in_progress.insert(dataset.pacing.has_rounds() ? dataset.grid().RoundOf(ordinal) : ordinal);
    }
    QueueReading own = {queue->name(), queue->Record(), in_progress.size()};
    if (const Stream* const stream = queue->stream())
      own.stream = stream->Read(own.record.floor, Clock::now());
    QueueReading& best = shown.try_emplace(own.name, own).first->second;
    if (rank(own.record) > rank(best.record)) best = own;
  }
  for (const auto& [name, each] : shown) reading.datasets.push_back(each);
  return reading;
}

}  // namespace gradwell
