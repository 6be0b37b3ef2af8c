#include "master/attendance.h"

#include <set>

#include "monitor/timeline.h"

namespace gradwell {

void Attendance::Arrive(TrainerId trainer, ProcessName name, std::string dataset) {
  visits_[trainer] = {std::move(name), std::move(dataset)};
}

void Attendance::Hear(TrainerId trainer, const wire::TrainerReport& report) {
  constexpr size_t kMaxReports = 65536;
  if (reports_.size() < kMaxReports) reports_.emplace_back(visits_.at(trainer).name, report);
}

void Attendance::NoteDeath(TrainerId trainer, double time) {
  const auto& [name, dataset] = visits_.at(trainer);
  const Queue& queue = *queues_->at(dataset);
  std::vector<uint64_t> held = queue.Holdings()[trainer];
  if (held.empty() || orphans_.size() >= Timeline::kMaxEvents) return;
  const Desertion desertion = {static_cast<uint64_t>(trainer),      name,        dataset,
                               queue.dataset().pacing.has_rounds(), held.size(), time};
  orphans_.push_back({desertion, std::move(held)});
}

std::vector<Desertion> Attendance::TakeDesertions(double time) {
  std::vector<Desertion> desertions;
  for (Orphans& each : orphans_) {
    const Queue& queue = *queues_->at(each.desertion.dataset);
    std::erase_if(each.ordinals, [&](uint64_t ordinal) { return !queue.IsUnattended(ordinal); });
    if (each.ordinals.empty()) each.desertion.made_good = time;
    desertions.push_back(each.desertion);
  }
  std::erase_if(orphans_, [](const Orphans& each) { return each.ordinals.empty(); });
  return desertions;
}

Reading Attendance::TakeReading() {
  Reading reading = {.reports = std::exchange(reports_, {})};
  for (const auto& [trainer, visit] : visits_) {
    if (visit.dataset.empty()) {
      reading.reporting.push_back(visit.name);
    } else {
      reading.holdings.try_emplace(visit.name, 0);
    }
  }
  for (const auto& [name, queue] : *queues_) {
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
