#pragma once

#include <functional>
#include <optional>

#include "base/permutation.h"
#include "data/shuffler.h"
#include "data/task_plan.h"

namespace gradwell {

// Reads tasks, one after another. A task's rows come in the same order whoever reads it.
class TaskReader {
 public:
  // Both must outlive this. The order of a task that is larger than the memory depends on its size.
  TaskReader(const Manifest& manifest, const TaskPlan& plan,
             size_t memory_bytes = Shuffler::kMemoryBytes)
      : manifest_(&manifest), plan_(&plan), shuffler_(memory_bytes) {}

  // Reads and checks the whole task, so no row is trained on unless all are as they were when the
  // dataset was made. Throws InvalidArgument, naming the file. Calls `still_reading` often.
  void Load(const TaskRows& task, const std::function<void()>& still_reading);
  // At most once for each of the task's rows. The row is valid until the next call.
  Row Take();
  // As Shuffler::Seek().
  bool Seek(uint64_t place);

 private:
  // Returns the number of the first row after the file's share of the span.
  uint64_t LoadFromFile(uint64_t first, uint64_t end, const std::function<void()>& still_reading);

  const Manifest* manifest_;
  const TaskPlan* plan_;
  Shuffler shuffler_;

  // For a dataset without files.
  std::vector<RowSpan> spans_;
  std::optional<Permutation> order_;
  uint64_t taken_ = 0;
};

}  // namespace gradwell
