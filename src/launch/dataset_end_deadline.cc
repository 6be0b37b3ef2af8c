#include "launch/dataset_end_deadline.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"

namespace gradwell {

void DatasetEndDeadline::Check(const std::vector<DatasetStatus>& datasets,
                               const CheckpointRecord& checkpoints) {
  const auto waiting = std::find_if(datasets.begin(), datasets.end(), [](const auto& dataset) {
    return dataset.queue.finished() && !dataset.queue.ended();
  });
  if (waiting == datasets.end()) return wait_.reset();
  if (!wait_ || wait_->latest_checkpoint != checkpoints.latest) wait_ = Wait{checkpoints.latest};
  if (checkpoints.shards_written > wait_->most_shards_written) {
    wait_->most_shards_written = checkpoints.shards_written;
    wait_->last_progress = Clock::now();
  }
  if (!checkpoints.error.empty() && !std::exchange(wait_->has_warned, true)) {
    Log(LogLevel::kWarning,
        "dataset {} is trained, and the run fails in {:g} s unless a checkpoint of it succeeds: {}",
        Quoted(waiting->name), timeout_.count(), checkpoints.error);
  }
  if (Since(wait_->last_progress) < timeout_) return;
  Fail<Error>("stopping without a last checkpoint: dataset {} has waited {:g} s for one{}{}",
              Quoted(waiting->name), timeout_.count(), checkpoints.error.empty() ? "" : ": ",
              checkpoints.error);
}

}  // namespace gradwell
