#include "datasets/task_source.h"

#include <algorithm>

namespace gradwell {

std::shared_ptr<BatchData> TaskSource::Next(std::optional<uint32_t> pass) {
  NoteEnd(false, pass);
  while (!reading_ || !IsHeld(*reading_) || read_ == reading_->batches) {
    if (!TakeTask(pass)) return nullptr;
  }
  read_ = std::max(read_, reading_->applied) + 1;
  std::shared_ptr<BatchData> batch = Read(cutter_, reading_->stream.ordinal(), read_, reading_);
  batch->number = read_;
  return batch;
}

bool TaskSource::TakeTask(std::optional<uint32_t> pass) {
  const wire::TaskAnswer answer = Ask(AskFor(pass, !unpushed().empty()));
  NoteEnd(answer.kind() == wire::TaskAnswer::ENDED, pass);
  if (answer.kind() != wire::TaskAnswer::GRANT) return false;

  const TaskRows rows = dataset()->plan.At(answer.ordinal());
  reading_ = NewGrant(answer.ordinal(), answer.floor());
  read_ = 0;
  Grant& task = *reading_;
  task.batches = rows.batches;
  WorkOn(task, [&] {
    try {
      task.applied = CountApplied(task);
      if (task.applied == task.batches) return NoteApplied(task, task.applied);
      master().Start(answer.ordinal(), task.applied, dataset()->plan.Describe(rows));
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
  if (reading_) Release(*reading_, failure);
}

// The batches that every shard has whole.
uint64_t TaskSource::CountApplied(const Grant& task) {
  return std::min(std::ranges::min(AskShards(task, wire::COUNT_BATCHES)), task.batches);
}

void TaskSource::NoteApplied(Grant& task, uint64_t batches) {
  task.applied = std::max(task.applied, batches);
  if (task.applied < task.batches) return master().Advance(task.stream.ordinal(), task.applied);
  task.End();
  master().Done(task.stream.ordinal());
}

}  // namespace gradwell
