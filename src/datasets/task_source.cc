#include "datasets/task_source.h"

#include <algorithm>

namespace gradwell {

std::shared_ptr<BatchData> TaskSource::TakeNext(std::optional<uint32_t> pass) {
  while (!HasMoreToRead()) {
    if (!TakeTask(pass)) return nullptr;
  }
  ++read_;
  const uint64_t task = reading_->stream.ordinal() - reading_->data->first_task;
  std::shared_ptr<BatchData> batch = Read(*cutter_, task, read_, reading_);
  if (batch) batch->number = read_;
  return batch;
}

// Passes over what is applied or given up.
bool TaskSource::HasMoreToRead() {
  if (!reading_ || !IsHeld(*reading_)) return false;
  if (master().is_stopped()) {
    if (unpushed().empty()) Release(*reading_);
    return false;
  }
  read_ = std::max(read_, reading_->applied);
  for (const auto& [first, last] : reading_->given_up) {
    if (first <= read_ + 1) read_ = std::max(read_, last);
  }
  return read_ < reading_->batches;
}

bool TaskSource::TakeTask(std::optional<uint32_t> pass) {
  const wire::TaskAnswer answer = Ask(AskFor(pass, !unpushed().empty()));
  NoteEnd(answer.kind() == wire::TaskAnswer::ENDED, pass);
  if (answer.kind() != wire::TaskAnswer::GRANT) return false;

  const uint64_t ordinal = answer.has_retry() ? answer.retry().task() : answer.ordinal();
  const std::shared_ptr<Grant> granted = NewGrant(answer, answer.floor());
  if (!reading_ || reading_->data != granted->data) cutter_ = NewCutter(granted->data);
  const TaskPlan& plan = granted->data->plan;
  const TaskRows rows = plan.At(ordinal - granted->data->first_task);
  const auto last_of = [&](const wire::TaskAnswer::Batches& batches) {
    return batches.last() == 0 ? rows.batches : std::min(batches.last(), rows.batches);
  };
  reading_ = granted;
  read_ = 0;
  Grant& task = *reading_;
  task.batches = last_of(answer.retry().batches());
  task.stream.set_ordinal(ordinal);
  task.stream.set_retries_from(answer.retry().batches().first());
  if (const uint64_t first = task.stream.retries_from(); first != 0) {
    const DatasetRecord& record = dataset()->record;
    const double within = static_cast<double>(first - 1) / static_cast<double>(rows.batches);
    task.stream.set_share_before((static_cast<double>(ordinal) + within) /
                                 static_cast<double>(record.tasks * record.passes));
  }
  for (const wire::TaskAnswer::Batches& batches : answer.given_up())
    task.given_up[batches.first()] = last_of(batches);
  WorkOn(task, [&] {
    try {
      task.applied = CountApplied(task);
      PassGivenUp(task);
      if (task.applied == task.batches) return NoteApplied(task, task.applied);
      master().Start(task.ordinal, task.applied, plan.Describe(rows));
    } catch (const VoidGrant& reason) {
      Void(task, reason);
    }
  });
  return true;
}

void TaskSource::Push(BatchData& batch, const Operands& operands) {
  Grant& task = *batch.grant;
  bool pulled = false;
  try {
    if (!task.is_void()) {
      Send(batch, operands);
      pulled = true;
    }
    // If every shard had it already, another trainer is ahead in this task. Catch up with it.
    if (IsHeld(task))
      NoteApplied(task, batch.was_new ? batch.number : std::max(batch.number, CountApplied(task)));
  } catch (const VoidGrant& reason) {
    Void(task, reason);
  }
  if (pulled) return;
  Call call(connection());
  call.Add({.outputs = operands.outputs});
  call.Run();
}

void TaskSource::HandBack(const std::string& failure) {
  early().reset();
  if (reading_) Release(*reading_, failure);
}

// The batches that every shard has whole.
uint64_t TaskSource::CountApplied(const Grant& task) {
  return std::min(std::ranges::min(AskShards(task, wire::COUNT_BATCHES)), task.batches);
}

// Has every shard note how much it holds of those that come next, and move on.
void TaskSource::PassGivenUp(Grant& task) {
  for (const auto& [first, last] : task.given_up) {
    if (task.applied + 1 < first || task.applied >= last) continue;
    wire::TaskStream stream = task.stream;
    stream.set_gives_up_to(last);
    SendNothing(stream, task.generation, first);
    task.applied = last;
  }
}

void TaskSource::NoteApplied(Grant& task, uint64_t batches) {
  task.applied = std::max(task.applied, batches);
  PassGivenUp(task);
  if (task.applied < task.batches) return master().Advance(task.ordinal, task.applied);
  task.End();
  master().Done(task.ordinal);
}

}  // namespace gradwell
