#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/call.h"
#include "client/master_link.h"
#include "client/stored_dataset.h"
#include "data/task_reader.h"

namespace gradwell {

constexpr const char* kLoopFailed = "an exception ended its trainer's loop";

// A task, for as long as this trainer has it or one of its batches.
struct HeldTask {
  wire::TaskStream stream;
  TaskRows rows;
  Generation generation{};
  uint64_t read = 0;     // Batches that were handed out or passed over.
  uint64_t applied = 0;  // Batches that every shard is known to have.
  bool held = true;      // The master has been told of neither its end nor its release.
  bool voided = false;
};

struct BatchData {
  enum class State { kUnpushed, kPushed, kSkipped, kHandedBack };

  std::shared_ptr<const StoredDataset> dataset;
  std::weak_ptr<DatasetReader> reader;
  std::shared_ptr<HeldTask> task;
  uint64_t number = 0;  // In its task, from 1.
  std::optional<uint32_t> asked_pass;
  State state = State::kUnpushed;
  bool was_new = false;  // Some shard applied this trainer's push of it.

  std::vector<uint64_t> indices;
  size_t range = 0;
  std::string text;
  // For each row of a file.
  std::vector<std::string_view> records;
  std::vector<uint32_t> files;
  std::vector<uint64_t> lines;
};

// What is behind a Dataset: takes tasks from the master, reads their batches, and pushes them on
// their tasks' streams.
class DatasetReader : public std::enable_shared_from_this<DatasetReader> {
 public:
  static Dataset Open(const Client& client, std::shared_ptr<const StoredDataset> dataset,
                      size_t prefetch);
  static const std::shared_ptr<DatasetReader>& Of(const Dataset& dataset) {
    return dataset.reader_;
  }
  static BatchData& DataOf(const Batch& batch) { return *batch.data_; }
  // Throws InvalidArgument if the batch's Dataset is gone.
  static std::shared_ptr<DatasetReader> Of(const Batch& batch);

  DatasetReader(std::shared_ptr<ClientCore> core, std::shared_ptr<const StoredDataset> dataset,
                size_t prefetch);
  DatasetReader(const DatasetReader&) = delete;
  DatasetReader& operator=(const DatasetReader&) = delete;
  ~DatasetReader();

  const StoredDataset& dataset() const { return *dataset_; }
  const ClientCore& core() const { return *core_; }
  bool ended() const { return ended_; }

  // The newest `read_ahead` unpushed batches are a loader's, and do not count against `prefetch`.
  std::optional<Batch> Next(std::optional<uint32_t> pass, size_t read_ahead = 0);
  // After an error the batch is still unpushed. Pushing it again applies only what is missing.
  void Push(BatchData& batch, const Gradients& gradients, const Assignments& assignments,
            const Outputs& outputs);
  // With a failure, the tasks count as failed, but for those that only the loader has seen.
  void HandBack(const std::string& failure = {}, size_t read_ahead = 0);

 private:
  void SkipOldest(std::string_view why);
  void Void(HeldTask& task, const VoidGrant& reason);
  bool IsHeld(const HeldTask& task) const;
  bool TakeTask(std::optional<uint32_t> pass);
  Batch ReadBatch(std::optional<uint32_t> asked_pass);
  void CheckPushable(const BatchData& batch) const;
  uint64_t CountApplied(const HeldTask& task);
  void NoteApplied(HeldTask& task, uint64_t batches);
  void Release(HeldTask& task, const std::string& failure);

  const std::shared_ptr<ClientCore> core_;
  const std::shared_ptr<const StoredDataset> dataset_;
  const size_t prefetch_;
  const int exceptions_at_start_ = std::uncaught_exceptions();
  MasterLink master_;
  // Waiting for a server, or reading, is not being stuck.
  const std::function<void()> still_working_ = [this] { master_.StillWorking(); };
  TaskReader rows_;
  std::shared_ptr<HeldTask> reading_;
  std::deque<std::shared_ptr<BatchData>> unpushed_;
  bool ended_ = false;
};

}  // namespace gradwell
