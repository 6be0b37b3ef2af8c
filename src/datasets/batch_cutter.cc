#include "datasets/batch_cutter.h"

#include <algorithm>

#include "base/mix.h"

namespace gradwell {

BatchCutter::BatchCutter(std::shared_ptr<const StoredDataset> dataset, size_t memory_bytes)
    : dataset_(std::move(dataset)), rows_(dataset_->manifest, dataset_->plan, memory_bytes) {}

std::shared_ptr<BatchData> BatchCutter::Cut(uint64_t task, uint64_t number,
                                            const std::function<void()>& still_reading) {
  const Batching& batching = dataset_->manifest.batching;
  const uint64_t first_row = (number - 1) * batching.batch_size;
  // After an error, the reader may be anywhere.
  std::optional<TaskRows> rows = std::exchange(loaded_, std::nullopt);
  if (!rows || rows->ordinal != task || !rows_.Seek(first_row)) {
    rows = dataset_->plan.At(task);
    rows_.Load(*rows, still_reading);
    rows_.Seek(first_row);
  }
  auto batch = std::make_shared<BatchData>(BatchData{dataset_});
  batch->pass = rows->pass;
  batch->seed = static_cast<uint32_t>(Mix64(Mix64(batching.seed, task), number));
  TakeRows(std::min(batching.batch_size, rows->rows - first_row), *batch);
  loaded_ = std::move(rows);
  return batch;
}

void BatchCutter::TakeRows(size_t count, BatchData& batch) {
  const Manifest& manifest = dataset_->manifest;
  std::vector<size_t> ends;
  while (batch.indices.size() < count) {
    const Row row = rows_.Take();
    batch.indices.push_back(row.index);
    if (manifest.files.empty()) continue;
    ends.push_back((batch.text += row.record.text).size());
    batch.files.push_back(row.file);
    batch.lines.push_back(row.record.line);
  }
  size_t start = 0;
  for (const size_t end : ends) {
    batch.records.push_back(std::string_view(batch.text).substr(start, end - start));
    start = end;
  }
  if (manifest.ranges.empty()) return;
  batch.range = dataset_->plan.SourceOf(batch.indices[0]);
  for (uint64_t& index : batch.indices) index -= dataset_->plan.FirstRowOf(batch.range);
}

}  // namespace gradwell
