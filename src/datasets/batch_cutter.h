#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "data/task_reader.h"
#include "datasets/batch_data.h"

namespace gradwell {

// Reads any batch of any task. It keeps one task loaded, so another batch of that is cheap.
class Cutter {
 public:
  virtual ~Cutter() = default;

  // Fills in all that follows from the data. The number counts from 1. See TaskReader::Load().
  virtual std::shared_ptr<BatchData> Cut(uint64_t task, uint64_t number,
                                         const std::function<void()>& still_reading) = 0;
};

// For data that is as its manifest says.
class BatchCutter final : public Cutter {
 public:
  explicit BatchCutter(std::shared_ptr<const StoredDataset> dataset,
                       size_t memory_bytes = Shuffler::kMemoryBytes);

  std::shared_ptr<BatchData> Cut(uint64_t task, uint64_t number,
                                 const std::function<void()>& still_reading) override;

 private:
  void TakeRows(size_t count, BatchData& batch);

  std::shared_ptr<const StoredDataset> dataset_;
  TaskReader rows_;
  std::optional<TaskRows> loaded_;
};

}  // namespace gradwell
