// Finding and creating datasets in the store.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "data/sniff.h"
#include "data/task_plan.h"
#include "membership/membership.h"

namespace gradwell {

struct StoredDataset {
  StoredDataset(std::string dataset, DatasetId id, Manifest contents);
  StoredDataset(const StoredDataset&) = delete;
  StoredDataset& operator=(const StoredDataset&) = delete;

  // Of an optimizer.
  uint64_t steps_per_pass() const {
    return record.pacing.is_sync() ? record.tasks : plan.batches_per_pass();
  }

  const std::string name;
  const Manifest manifest;
  const TaskPlan plan;
  const DatasetRecord record;
};

// What a caller wants a dataset to be.
struct DatasetRequest {
  // Its patterns, ranges or rows, its batching and its purpose.
  Manifest manifest;
  // Reads the files, if there are patterns and the dataset must be created.
  std::function<std::vector<IndexedFile>()> index;
  // For when it exists and is something else.
  const char* advice = "use a new name";
};

// Both throw InvalidArgument if one of the dataset's files has changed.
std::shared_ptr<const StoredDataset> FindDataset(Store& store, const std::string& name,
                                                 Waiter& waiter);
// One trainer is elected to create it, and the others wait. Throws InvalidArgument if it exists and
// is not what was asked for.
std::shared_ptr<const StoredDataset> OpenStoredDataset(Membership& membership,
                                                       const std::string& name,
                                                       const DatasetRequest& request,
                                                       Waiter& waiter);

}  // namespace gradwell
