// A dataset as a trainer has found it in the store.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/task_plan.h"
#include "gradwell/message_log.h"
#include "records/records.h"
#include "wire/history.pb.h"

namespace gradwell {

// Without its id and serial.
DatasetRecord RecordOf(const Manifest& manifest);

// One extension, or one segment of a stream.
struct StoredDataset {
  StoredDataset(std::string dataset, const ExtensionRecord& stored, Manifest contents);
  StoredDataset(const StoredDataset& stream, Manifest segment);
  StoredDataset(const StoredDataset&) = delete;
  StoredDataset& operator=(const StoredDataset&) = delete;

  // Of an optimizer, in all passes.
  uint64_t steps() const {
    if (record.is_stream) return DatasetRecord::kStreamTasks;
    return record.passes * (record.pacing.is_sync() ? record.tasks : plan.batches_per_pass());
  }

  const std::string name;
  const Manifest manifest;
  const TaskPlan plan;
  const DatasetRecord record;
  const uint32_t revivals;

  // For a segment.
  uint64_t first_task = 0;  // Or round, as the stream numbers it.
  std::vector<MessageLog::Offsets> offsets;
  std::string encoded;  // Its manifest.
};

struct OpenedDataset {
  // Of an optimizer.
  uint64_t steps_per_pass() const {
    return outline.batching.pacing.is_sync() ? newest.tasks() : newest.batches();
  }

  std::string name;
  // The last extension, which is what a caller is told of. Its outline lists no files or ranges.
  wire::DatasetSummary newest;
  Manifest outline;
  // Those that have work or a failure to report, in the order of their training. There may be none.
  std::vector<std::shared_ptr<const StoredDataset>> parts;
};

}  // namespace gradwell
