#include "datasets/stored_dataset.h"

namespace gradwell {

DatasetRecord RecordOf(const Manifest& manifest) {
  const TaskPlan plan(manifest);
  const Batching& batching = manifest.batching;
  DatasetRecord record = {{}, plan.tasks(), batching.passes, batching.pacing};
  if (manifest.is_stream) {
    record.is_stream = true;
    record.tasks = DatasetRecord::kStreamTasks;
    record.batches = record.tasks * batching.pacing.round_size;
  }
  if (!batching.pacing.has_rounds() || manifest.is_stream) return record;
  record.batches = plan.batches_per_pass();
  record.tasks = record.grid().rounds_per_pass();
  return record;
}

StoredDataset::StoredDataset(std::string dataset, const ExtensionRecord& stored, Manifest contents)
    : name(std::move(dataset)),
      manifest(std::move(contents)),
      plan(manifest),
      record(stored.dataset),
      revivals(stored.revivals) {}

StoredDataset::StoredDataset(const StoredDataset& stream, Manifest segment)
    : StoredDataset(stream.name, {.dataset = stream.record}, std::move(segment)) {}

}  // namespace gradwell
