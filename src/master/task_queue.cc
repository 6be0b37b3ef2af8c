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
      given_up_(stored.given_up),
      recoveries_(stored.recoveries) {
  for (uint64_t i = 0; i < stored.settled.size(); ++i) {
    if (stored.settled[i]) Settle(stored.floor + i);
  }
  for (const GivenUp& each : given_up_) {
    if (each.first == 0) Settle(each.ordinal);
  }
}

size_t TaskQueue::Count(GivenUp::State state) const {
  return std::ranges::count(given_up_, state, &GivenUp::state);
}

bool TaskQueue::is_finished() const {
  return HasGivenUpTooMuch() || (floor_ == total() && Count(GivenUp::State::kRevived) == 0);
}

bool TaskQueue::IsClosed(uint64_t ordinal) const {
  if (ordinal < total()) return ordinal < floor_ || ordinal >= end() || settled_.contains(ordinal);
  return ordinal - total() >= given_up_.size() ||
         given_up_[ordinal - total()].state != GivenUp::State::kRevived;
}

// Were the shards to pass over a batch that the next master does not know of, it would be lost.
bool TaskQueue::AwaitsStore(uint64_t ordinal) const {
  return std::ranges::count(std::span(given_up_).subspan(stored().given_up.size()), ordinal,
                            &GivenUp::ordinal) != 0;
}

void TaskQueue::Revive() {
  for (GivenUp& each : given_up_) {
    if (each.state == GivenUp::State::kWaiting && each.first != 0)
      each.state = GivenUp::State::kRevived;
  }
  fresh_ = std::min(fresh_, total());
}

void TaskQueue::AddGivenUp(wire::TaskAnswer& grant) const {
  const auto describe = [](const GivenUp& batches, wire::TaskAnswer::Batches& out) {
    out.set_first(batches.first);
    out.set_last(batches.is_all_the_rest ? 0 : batches.first);
  };
  if (grant.ordinal() >= total()) {
    const GivenUp& revived = given_up_[grant.ordinal() - total()];
    grant.mutable_retry()->set_task(revived.ordinal);
    return describe(revived, *grant.mutable_retry()->mutable_batches());
  }
  for (const GivenUp& each : given_up_) {
    if (each.ordinal == grant.ordinal()) describe(each, *grant.add_given_up());
  }
}

wire::TaskAnswer TaskQueue::Ask(TrainerId trainer, const wire::TaskAsk& ask,
                                Clock::time_point now) {
  if (std::optional<wire::TaskAnswer> answer = AnswerWithoutGrant(trainer, floor_, ask, now))
    return *answer;
  wire::TaskAnswer answer = AnswerAt(floor_, ask);
  if (answer.kind() == wire::TaskAnswer::ENDED) return answer;
  if (const std::optional<uint64_t> ordinal = Choose(trainer, ask, now)) {
    OpenTask& task = open_[*ordinal];
    task.granted = now;
    task.holders.push_back({.trainer = trainer, .heard = now, .advanced = now});
    returned_.erase(*ordinal);
    GrantIn(answer, *ordinal, ask);
    AddGivenUp(answer);
  }
  return answer;
}

std::optional<uint64_t> TaskQueue::Choose(TrainerId trainer, const wire::TaskAsk& ask,
                                          Clock::time_point now) {
  if (HasGivenUpTooMuch()) return std::nullopt;
  // Only when its task is done has every shard noted how much of a batch it lacks.
  const uint64_t limit = floor_ == total() ? total() + given_up_.size() : LimitAt(floor_, ask);
  fresh_ = std::max(fresh_, floor_);
  while (fresh_ < limit && (IsClosed(fresh_) || open_.contains(fresh_))) ++fresh_;
  const bool has_fresh = fresh_ < limit;
  const bool in_window = has_fresh && (fresh_ - floor_ < options().window || floor_ == total());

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
    if (AwaitsStore(ordinal)) continue;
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
  if (TakeRevival(note)) Revive();
  if (!IsCurrent(note)) return;
  TakeStop(note, now);
  if (stream() != nullptr) stream()->Take(trainer, note, now);
  if (note.has_progress()) {
    Progress(trainer, note.progress(), now);
    if (const auto task = open_.find(note.progress().ordinal()); task != open_.end())
      task->second.run = RunId{note.run()};
  }
  if (note.has_done()) Done(note.done(), now);
  if (!note.has_release()) return;
  const wire::TaskRelease& release = note.release();
  release.has_failed_after()
      ? CountLateFailure(release)
      : Release(trainer, release.ordinal(), release.failure(), release.is_unreadable());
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
    recoveries_ += task.failures + task.given_up_in_a_row > 0 ? 1 : 0;
    task.furthest = progress.batches();
    task.failures = task.given_up_in_a_row = 0;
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
  if (ordinal < total()) return Settle(ordinal);
  given_up_[ordinal - total()].state = GivenUp::State::kTrained;
}

void TaskQueue::Release(TrainerId trainer, uint64_t ordinal, const std::string& failure,
                        bool is_unreadable) {
  const auto task = open_.find(ordinal);
  const Holder* holder = task == open_.end() ? nullptr : task->second.Find(trainer);
  if (holder == nullptr) return;
  const bool counts = holder->started && !holder->stuck && !failure.empty();
  std::erase_if(task->second.holders, [&](const Holder& each) { return each.trainer == trainer; });
  if (counts) CountFailure(task, failure);
  task->second.is_unreadable = counts && is_unreadable;
  ReturnIfUnattended(task);
}

// One death gives up one batch at most: the latest task's, which is the likelier cause.
void TaskQueue::Leave(TrainerId trainer, const std::string& failure) {
  if (stream() != nullptr) stream()->Leave(trainer);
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
  if (stream() != nullptr)
    stream()->NoteFailure(task->first, task->second.furthest + 1, task->second.last_failure);
}

void TaskQueue::CountLateFailure(const wire::TaskRelease& release) {
  const auto task = open_.find(release.ordinal());
  if (task == open_.end() || task->second.furthest != release.failed_after()) return;
  CountFailure(task, release.failure());
  ReturnIfUnattended(task);
}

// The batch after one that was given up gets a single try, since the cause may be the whole task's.
void TaskQueue::ReturnIfUnattended(Open::iterator task) {
  if (task->second.CountWorking() > 0 || AwaitsStore(task->first)) return;
  if (task->second.failures >= (task->second.given_up_in_a_row > 0 ? 1 : kMaxFailures) &&
      !HasGivenUpTooMuch() && stream() == nullptr)
    return GiveUp(task);
  returned_.insert(task->first);
}

void TaskQueue::GiveUp(Open::iterator task) {
  constexpr uint32_t kMostInARow = 2;
  auto& [ordinal, open] = *task;
  const bool is_retry = ordinal >= total();
  GivenUp& batches =
      is_retry
          ? given_up_[ordinal - total()]
          : given_up_.emplace_back(GivenUp{
                .ordinal = ordinal,
                .first = open.furthest + 1,
                .is_all_the_rest = open.is_unreadable || open.given_up_in_a_row >= kMostInARow});
  batches.state = GivenUp::State::kWaiting;
  batches.run = open.run;
  batches.account = fmt::format(
      "batch {}{} of {} failed {}; the last time, {}", open.furthest + 1,
      batches.is_all_the_rest ? " and the rest" : "", Name(*task),
      open.failures == 1 ? "like the one before" : fmt::format("{} times", open.failures),
      open.last_failure);
  Log(LogLevel::kError, "dataset {}: giving up: {}", Quoted(name()), batches.account);
  returned_.erase(ordinal);
  if (is_retry) {
    open_.erase(task);
    return;
  }
  ++open.furthest;
  ++open.given_up_in_a_row;
  open.failures = 0;
}

void TaskQueue::Settle(uint64_t ordinal) {
  if (ordinal >= floor_) settled_.insert(ordinal);
  while (settled_.erase(floor_) != 0) ++floor_;
}

std::string TaskQueue::Name(const Open::value_type& task) const {
  const std::string& rows = task.second.description;
  const uint64_t ordinal =
      task.first < total() ? task.first : given_up_[task.first - total()].ordinal;
  return fmt::format("task {} of pass {}{}", ordinal % stored().tasks, ordinal / stored().tasks,
                     rows.empty() ? "" : " (" + rows + ")");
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
  record.recoveries += recoveries_;
  for (const uint64_t ordinal : settled_) {
    if (ordinal - floor_ >= options().window) break;
    record.settled.resize(ordinal - floor_);
    record.settled.push_back(true);
  }
  return record;
}

void TaskQueue::Stored(const QueueRecord& record) {
  Queue::Stored(record);
  for (const GivenUp& each : record.given_up) {
    if (const auto task = open_.find(each.ordinal); task != open_.end()) ReturnIfUnattended(task);
  }
}

bool TaskQueue::has_urgent_news() const {
  return given_up_ != stored().given_up || Queue::has_urgent_news();
}

}  // namespace gradwell
