#include "master/task_queue.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"

namespace gradwell {
namespace {

constexpr size_t kMaxTextBytes = 400;

}  // namespace

TaskQueue::Holder* TaskQueue::OpenTask::Find(TrainerId trainer) {
  const auto found = std::find_if(holders.begin(), holders.end(),
                                  [&](const Holder& each) { return each.trainer == trainer; });
  return found == holders.end() ? nullptr : &*found;
}

size_t TaskQueue::OpenTask::CountWorking() const {
  return std::count_if(holders.begin(), holders.end(),
                       [](const Holder& each) { return !each.stuck; });
}

TaskQueue::TaskQueue(std::string dataset, const QueueRecord& stored, const QueueOptions& options,
                     Generation generation)
    : Queue(std::move(dataset), stored, options, generation),
      floor_(stored.floor),
      fresh_(stored.floor),
      given_up_(stored.given_up) {
  for (uint64_t i = 0; i < stored.settled.size(); ++i) {
    if (stored.settled[i]) Settle(stored.floor + i);
  }
  Stored(stored);
}

bool TaskQueue::IsClosed(uint64_t ordinal) const {
  return ordinal < floor_ || ordinal >= total() || settled_.contains(ordinal) ||
         std::any_of(given_up_.begin(), given_up_.end(),
                     [&](const QueueRecord::GivenUp& each) { return each.ordinal == ordinal; });
}

wire::TaskAnswer TaskQueue::Ask(TrainerId trainer, const wire::TaskAsk& ask,
                                Clock::time_point now) {
  wire::TaskAnswer answer = AnswerAt(floor_, ask);
  if (answer.kind() == wire::TaskAnswer::ENDED) return answer;
  if (const std::optional<uint64_t> ordinal = Choose(trainer, ask, now)) {
    OpenTask& task = open_[*ordinal];
    task.granted = now;
    task.holders.push_back({.trainer = trainer, .heard = now, .advanced = now});
    returned_.erase(*ordinal);
    answer.set_kind(wire::TaskAnswer::GRANT);
    answer.set_ordinal(*ordinal);
  }
  return answer;
}

std::optional<uint64_t> TaskQueue::Choose(TrainerId trainer, const wire::TaskAsk& ask,
                                          Clock::time_point now) {
  if (given_up_.size() >= QueueRecord::kMaxGivenUp) return std::nullopt;
  const uint64_t limit = LimitAt(floor_, ask);
  fresh_ = std::max(fresh_, floor_);
  while (fresh_ < limit && (IsClosed(fresh_) || open_.contains(fresh_))) ++fresh_;
  const bool has_fresh = fresh_ < limit;
  const bool in_window = has_fresh && fresh_ - floor_ < options().window;

  // If a task kills its trainers, another that they hold with it should not be the same each time.
  const bool spare_the_failed = ask.cannot_wait() && in_window;
  if (const auto returned = FindReturned(trainer, limit, spare_the_failed)) return returned;
  if (in_window) return fresh_;
  if (const auto straggler = FindStraggler(trainer, limit, now)) return straggler;
  // With nothing, this trainer would take the dataset for finished. What holds the floor back is
  // its own or will soon be a straggler, so the window is not passed for long.
  if (has_fresh && ask.cannot_wait()) return fresh_;
  return std::nullopt;
}

std::optional<uint64_t> TaskQueue::FindReturned(TrainerId trainer, uint64_t limit,
                                                bool spare_the_failed) {
  if (returned_.empty()) return std::nullopt;
  const bool holds_failed =
      spare_the_failed && std::any_of(open_.begin(), open_.end(), [&](Open::value_type& each) {
        return each.second.failures > 0 && each.second.Find(trainer) != nullptr;
      });
  for (const uint64_t ordinal : returned_) {
    OpenTask& task = open_.at(ordinal);
    if (ordinal >= limit) break;
    if (task.Find(trainer) == nullptr && !(holds_failed && task.failures > 0)) return ordinal;
  }
  return std::nullopt;
}

std::optional<uint64_t> TaskQueue::FindStraggler(TrainerId trainer, uint64_t limit,
                                                 Clock::time_point now) {
  for (auto& [ordinal, task] : open_) {
    if (ordinal >= limit) break;
    // Trainers that cannot reach a server keep saying that they are at work.
    const bool is_blocked =
        std::all_of(task.holders.begin(), task.holders.end(), [&](const Holder& each) {
          return each.stuck || each.heard - each.advanced > options().task_timeout;
        });
    if (is_blocked && task.Find(trainer) == nullptr) return ordinal;
    // One that may be at fault itself is not given a second trainer to kill or hang.
    if (task.Find(trainer) != nullptr || task.CountWorking() != 1 || task.failures > 0 ||
        task.had_stuck_holder)
      continue;
    const bool silent = std::all_of(
        task.holders.begin(), task.holders.end(),
        [&](const Holder& each) { return now - each.heard > options().straggler_patience; });
    const bool slow = typical_task_ && now - task.granted > std::max(2 * *typical_task_,
                                                                     options().straggler_patience);
    if (silent || slow) return ordinal;
  }
  return std::nullopt;
}

void TaskQueue::Take(TrainerId trainer, const ProcessName& /*name*/, const wire::TrainerNote& note,
                     Clock::time_point now) {
  if (note.has_leaving()) return Leave(trainer, {});
  if (!IsCurrent(note)) return;
  if (note.has_progress()) Progress(trainer, note.progress(), now);
  if (note.has_done()) Done(note.done(), now);
  if (note.has_release()) Release(trainer, note.release().ordinal(), note.release().failure());
}

void TaskQueue::Progress(TrainerId trainer, const wire::TaskProgress& progress,
                         Clock::time_point now) {
  if (IsClosed(progress.ordinal())) return;
  OpenTask& task = open_.try_emplace(progress.ordinal(), OpenTask{.granted = now}).first->second;
  Holder* holder = task.Find(trainer);
  if (holder == nullptr) holder = &task.holders.emplace_back(Holder{.advanced = now});
  *holder = {.trainer = trainer,
             .started = true,
             .heard = now,
             .advanced = progress.batches() == holder->batches ? holder->advanced : now,
             .batches = progress.batches()};
  returned_.erase(progress.ordinal());
  if (!progress.description().empty())
    task.description = progress.description().substr(0, kMaxTextBytes);
  if (progress.batches() > task.furthest) {
    task.furthest = progress.batches();
    task.failures = 0;
    task.had_stuck_holder = false;
  }
}

void TaskQueue::Done(uint64_t ordinal, Clock::time_point now) {
  if (IsClosed(ordinal)) return;
  if (const auto task = open_.find(ordinal); task != open_.end()) {
    const Seconds took = now - task->second.granted;
    typical_task_ = 0.9 * typical_task_.value_or(took) + 0.1 * took;
    open_.erase(task);
    returned_.erase(ordinal);
  }
  Settle(ordinal);
}

void TaskQueue::Release(TrainerId trainer, uint64_t ordinal, const std::string& failure) {
  const auto task = open_.find(ordinal);
  const Holder* holder = task == open_.end() ? nullptr : task->second.Find(trainer);
  if (holder == nullptr) return;
  const bool counts = holder->started && !holder->stuck && !failure.empty();
  std::erase_if(task->second.holders, [&](const Holder& each) { return each.trainer == trainer; });
  if (counts) CountFailure(task, failure);
  ReturnIfUnattended(task);
}

// One death gives up one task at most: the latest, which is the likelier cause.
void TaskQueue::Leave(TrainerId trainer, const std::string& failure) {
  std::vector<uint64_t> held;
  for (auto& [ordinal, task] : open_) {
    if (task.Find(trainer) != nullptr) held.insert(held.begin(), ordinal);
  }
  const size_t given_up = given_up_.size();
  for (const uint64_t ordinal : held)
    Release(trainer, ordinal, given_up_.size() == given_up ? failure : "");
}

void TaskQueue::Tick(Clock::time_point now) {
  const bool stood_still = HasStoodStill(now);
  for (auto next = open_.begin(); next != open_.end();) {
    const auto task = next++;
    for (Holder& holder : task->second.holders) {
      if (stood_still) holder.heard = now;
      if (holder.stuck || now - holder.heard <= options().task_timeout) continue;
      holder.stuck = true;
      if (!holder.started) continue;
      task->second.had_stuck_holder = true;
      CountFailure(task, fmt::format("its trainer made no progress for {:g} s",
                                     options().task_timeout.count()));
    }
    ReturnIfUnattended(task);
  }
}

void TaskQueue::CountFailure(Open::iterator task, const std::string& failure) {
  if (task->second.CountWorking() > 0) return;
  ++task->second.failures;
  task->second.last_failure = failure.substr(0, kMaxTextBytes);
  Log(LogLevel::kWarning, "dataset {}: {} failed: {}", Quoted(name()), Name(*task), failure);
}

void TaskQueue::ReturnIfUnattended(Open::iterator task) {
  if (task->second.CountWorking() > 0) return;
  if (task->second.failures < kMaxFailures || given_up_.size() >= QueueRecord::kMaxGivenUp) {
    returned_.insert(task->first);
    return;
  }
  // It is settled only once this is stored. Were the floor to pass it sooner, the next master
  // would grant it again, and the shards would say that it is done.
  given_up_.push_back(
      {task->first, fmt::format("{} failed {} times without getting further; the last time, {}",
                                Name(*task), kMaxFailures, task->second.last_failure)});
  Log(LogLevel::kError, "dataset {}: giving up: {}", Quoted(name()), given_up_.back().account);
  returned_.erase(task->first);
  open_.erase(task);
}

void TaskQueue::Settle(uint64_t ordinal) {
  if (ordinal >= floor_) settled_.insert(ordinal);
  while (settled_.erase(floor_) != 0) ++floor_;
}

std::string TaskQueue::Name(const Open::value_type& task) const {
  const std::string& rows = task.second.description;
  return fmt::format("task {} of pass {}{}", task.first % stored().tasks,
                     task.first / stored().tasks, rows.empty() ? "" : " (" + rows + ")");
}

std::map<TrainerId, std::vector<uint64_t>> TaskQueue::Holdings() const {
  std::map<TrainerId, std::vector<uint64_t>> holdings;
  for (const auto& [ordinal, task] : open_) {
    for (const Holder& holder : task.holders) holdings[holder.trainer].push_back(ordinal);
  }
  return holdings;
}

// Tasks that are settled beyond the window are left out. The next master finds them done.
QueueRecord TaskQueue::Record() const {
  QueueRecord record = RecordAt(floor_);
  record.given_up = given_up_;
  for (const uint64_t ordinal : settled_) {
    if (ordinal - floor_ >= options().window) break;
    record.settled.resize(ordinal - floor_);
    record.settled.push_back(true);
  }
  return record;
}

void TaskQueue::Stored(const QueueRecord& record) {
  Queue::Stored(record);
  for (const QueueRecord::GivenUp& task : record.given_up) Settle(task.ordinal);
}

bool TaskQueue::has_urgent_news() const {
  return given_up_.size() != stored().given_up.size() || Queue::has_urgent_news();
}

}  // namespace gradwell
