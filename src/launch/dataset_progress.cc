#include "launch/dataset_progress.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "base/wording.h"

namespace gradwell {

uint64_t CountDone(const std::vector<DatasetStatus>& datasets) {
  uint64_t count = 0;
  uint64_t newest = 0;
  for (const auto& [name, queue] : datasets) {
    count += queue.DoneAmong(0, queue.tasks * queue.passes) + queue.recoveries;
    newest = std::max(newest, queue.serial);
  }
  // Older datasets leave the list.
  return (newest << 32) + count;
}

std::string DescribeFailures(const std::vector<DatasetStatus>& datasets) {
  std::string text;
  for (const auto& [name, queue] : datasets) {
    if (!queue.Missing().empty())
      text += fmt::format("\ndataset {}: {}", Quoted(name), queue.DescribeFailure());
  }
  return text;
}

void WarnOfUnfinished(const std::vector<DatasetStatus>& datasets) {
  for (const auto& [name, queue] : datasets) {
    if (queue.set_aside != 0) {
      Log(LogLevel::kWarning, "stream {} has set aside {} in all", Quoted(name),
          Counted(queue.set_aside, "row or file", "rows or files"));
    }
    if (queue.finished()) continue;
    Log(LogLevel::kWarning,
        "dataset {} has not ended, so the next run that loops over it goes on with it",
        Quoted(name));
  }
}

bool HaveEndedInFailure(const std::vector<DatasetStatus>& datasets) {
  const auto has_ended = [](const DatasetStatus& dataset) { return dataset.queue.ended(); };
  return std::ranges::all_of(datasets, has_ended) && !DescribeFailures(datasets).empty();
}

}  // namespace gradwell
