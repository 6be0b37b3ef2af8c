#include "monitor/trainer_gauge.h"

#include <algorithm>
#include <set>

#include <utility>
#include "base/fail.h"

namespace gradwell {
namespace {

using State = Activity::Trainer::State;

void WarnOf(State state, const char* what, Activity& activity) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> names;
  size_t count = 0;
  for (const Activity::Trainer& trainer : activity.trainers) {
    if (trainer.state == state && ++count <= kMostNamed) names.push_back(trainer.name.Describe());
  }
  if (count == 0) return;
  activity.warnings.push_back(fmt::format(
      "{} {}: {}{}", count == 1 ? "a trainer is" : fmt::format("{} trainers are", count), what,
      ListSome(names), count > kMostNamed ? ", and others" : ""));
}

}  // namespace

void TrainerGauge::Read(const Reading& reading, Activity& activity) {
  const double time = activity.time;
  std::set<ProcessName> present(reading.reporting.begin(), reading.reporting.end());
  for (auto& [name, trainer] : trainers_) trainer.is_reporting = present.contains(name);
  for (const auto& [name, held] : reading.holdings) present.insert(name);
  for (const ProcessName& name : present)
    trainers_.try_emplace(name, Trainer{.heard = time, .pushed = time});

  // A process reports once for each of its clients, and a late report comes with the next.
  const std::multiset<ProcessName> clients(reading.reporting.begin(), reading.reporting.end());
  for (const auto& [name, report] : reading.reports) {
    rows_ += report.rows();
    if (present.contains(name)) Take(name, report, std::max<size_t>(clients.count(name), 1), time);
  }
  std::erase_if(trainers_, [&](const auto& each) { return !present.contains(each.first); });

  activity.rows = rows_;
  for (auto& [name, trainer] : trainers_) {
    const size_t holds = reading.holdings.contains(name) ? reading.holdings.at(name) : 0;
    if (trainer.first_pushed) trainer.pace.Note(time, trainer.rows);
    SettleRate(trainer);
    const State state = StateOf(trainer, holds, time);
    if (state == State::kIdle) trainer.pushed = time;
    // Its speed when it goes on is not to be blamed for the time that it stood still.
    if (state != State::kTraining) {
      trainer.pace = Pace(kMemory);
      trainer.first_pushed = trainer.first_pushed ? std::optional(time) : std::nullopt;
      trainer.last_rate = trainer.new_seconds = 0;
    }
    if (Seconds(time - trainer.heard) < 2 * wire::kUsageInterval)
      activity.rows_per_second += trainer.last_rate;
    activity.trainers.push_back({name, state, trainer.pace.PerSecond(), trainer.rows, holds});
  }
  FindSlow(activity.trainers, time);
  WarnOf(State::kSilent, "silent, as if paused or cut off", activity);
  WarnOf(State::kStalled, "holding work and pushing none", activity);
  WarnOf(State::kSlow, "at less than half the usual speed", activity);
}

void TrainerGauge::Take(const ProcessName& name, const wire::TrainerReport& report, size_t clients,
                        double time) {
  constexpr double kKept = 0.99;
  Trainer& trainer = trainers_.at(name);
  trainer.heard = time;
  trainer.new_rows += report.rows();
  trainer.new_seconds += report.seconds() / static_cast<double>(clients);
  trainer.rows = std::max(trainer.rows + report.rows(), report.total_rows());
  if (report.rows() == 0) return;
  if (trainer.first_pushed)
    trainer.longest_gap = std::max(kKept * trainer.longest_gap, time - trainer.pushed);
  trainer.first_pushed = trainer.first_pushed.value_or(time);
  trainer.pushed = time;
}

void TrainerGauge::SettleRate(Trainer& trainer) {
  if (trainer.new_rows > 0) {
    trainer.last_seconds =
        std::max(std::exchange(trainer.new_seconds, 0), wire::kUsageInterval.count());
    trainer.last_rate =
        static_cast<double>(std::exchange(trainer.new_rows, 0)) / trainer.last_seconds;
  } else if (trainer.new_seconds > 1.5 * trainer.last_seconds) {
    trainer.last_rate = 0;
  }
}

State TrainerGauge::StateOf(const Trainer& trainer, size_t holds, double time) {
  if (trainer.is_reporting && Seconds(time - trainer.heard) > kLongestSilence)
    return State::kSilent;
  if (holds == 0 && trainer.last_rate == 0) return State::kIdle;
  const double patience =
      trainer.first_pushed ? std::max(kPatience, 3 * trainer.longest_gap) : kFirstPatience;
  return time - trainer.pushed > patience ? State::kStalled : State::kTraining;
}

void TrainerGauge::FindSlow(std::vector<Activity::Trainer>& trainers, double time) const {
  std::vector<Activity::Trainer*> compared;
  for (Activity::Trainer& trainer : trainers) {
    if (trainer.state == State::kTraining &&
        time - trainers_.at(trainer.name).first_pushed.value_or(time) >= kMemory / 2)
      compared.push_back(&trainer);
  }
  if (compared.size() < 2) return;
  std::sort(compared.begin(), compared.end(),
            [](const auto* a, const auto* b) { return a->rows_per_second < b->rows_per_second; });
  const double median = compared[compared.size() / 2]->rows_per_second;
  for (Activity::Trainer* trainer : compared) {
    if (trainer->rows_per_second < median / 2) trainer->state = State::kSlow;
  }
}

}  // namespace gradwell
