#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "datasets/batch_source.h"
#include "datasets/reporter.h"

namespace gradwell {

constexpr const char* kLoopFailed = "an exception ended its trainer's loop";

// What is behind a Dataset: goes through its parts in turn, and keeps track of the batches that
// their BatchSources have handed out.
class DatasetReader : public std::enable_shared_from_this<DatasetReader> {
 public:
  static Dataset HandleOf(std::shared_ptr<DatasetReader> reader) {
    return Dataset(std::move(reader));
  }
  static const std::shared_ptr<DatasetReader>& Of(const Dataset& dataset) {
    return dataset.reader_;
  }
  static BatchData& DataOf(const Batch& batch) { return *batch.data_; }
  // Throws InvalidArgument if the batch's Dataset is gone.
  static std::shared_ptr<DatasetReader> Of(const Batch& batch);
  // The same if it was not opened through this client.
  static void Push(const ClusterConnection& connection, const Batch& batch,
                   const Operands& operands);

  DatasetReader(std::shared_ptr<ClusterConnection> connection, std::shared_ptr<Reporter> reporter,
                std::shared_ptr<const OpenedDataset> dataset, size_t prefetch,
                const std::optional<Following>& following);
  DatasetReader(const DatasetReader&) = delete;
  DatasetReader& operator=(const DatasetReader&) = delete;
  ~DatasetReader();

  const OpenedDataset& dataset() const { return *dataset_; }
  const ClusterConnection& connection() const { return *connection_; }
  // Another of the same dataset, which can stop it while this one is in use.
  std::shared_ptr<DatasetReader> Twin() const;
  size_t prefetch() const { return prefetch_; }
  bool ended() const { return ended_; }

  // The newest `read_ahead` unpushed batches are a loader's, and do not count against `prefetch`.
  std::optional<Batch> Next(std::optional<uint32_t> pass, size_t read_ahead = 0);
  // The same, but for a stream it also returns nothing after a moment without new data.
  std::optional<Batch> NextOrIdle(std::optional<uint32_t> pass, size_t read_ahead);
  // Whether that is why the last call returned nothing.
  bool is_idle() const { return is_idle_; }
  // If the caller has `prefetch` unpushed, hands them back and throws, as Next() does first.
  void CheckRoom(size_t read_ahead);
  // For a trainer whose other processes pull with clients of their own. Under sync, every shard is
  // then told of a round before a batch of it is due, and not only by this client's requests.
  void AnnounceRounds();
  bool IsOldest(const BatchData& batch) const;
  // Whether it may be trained on weights that are pulled now. Under ssp and sync, a batch that was
  // read ahead may have to wait for its round.
  bool IsOpen(const BatchData& batch) const;
  // After an error the batch is still unpushed. Pushing it again applies only what is missing.
  void Push(BatchData& batch, const Operands& operands);
  // Counts rows of a stream's batch that the caller leaves out.
  void SetAside(const BatchData& batch, uint64_t rows, const std::string& account);
  // With a failure, the tasks count as failed, but for those that only the loader has seen. So does
  // one whose batch was found invalid.
  void HandBack(const std::string& failure = {}, size_t read_ahead = 0);
  // The oldest batch that the caller has seen and not pushed, or null.
  std::shared_ptr<const BatchData> OldestSeen(size_t read_ahead) const;
  // Counts a failure against a batch that was handed back with none.
  void Blame(const BatchData& batch, const std::string& failure);

  bool HasPass(uint32_t pass);
  void Stop();
  // For a client that is being closed. It is the one call that any thread may make.
  void Close();

 private:
  std::unique_lock<std::recursive_mutex> Enter() const;
  void NoteLoop(bool is_midway) const;
  void CheckNothingWasWiped() const;
  bool IsNewest(size_t part) const;
  std::shared_ptr<BatchData> NextOfAnyPart(std::optional<uint32_t> pass);
  [[noreturn]] void FailAsUnpushed(std::string_view asked_for);
  void CheckPushable(const BatchData& batch) const;

  const std::shared_ptr<ClusterConnection> connection_;
  const std::shared_ptr<Reporter> reporter_;
  const std::shared_ptr<const OpenedDataset> dataset_;
  const size_t prefetch_;
  const int exceptions_at_start_ = std::uncaught_exceptions();
  mutable std::recursive_mutex mutex_;
  BatchSource::Unpushed unpushed_;
  std::vector<std::unique_ptr<BatchSource>> sources_;  // One for each part.
  size_t part_ = 0;                                    // Those before it have ended.
  bool ended_ = false;
  bool is_idle_ = false;
};

}  // namespace gradwell
