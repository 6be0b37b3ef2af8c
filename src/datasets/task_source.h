#pragma once

#include "datasets/batch_source.h"

namespace gradwell {

// For async: takes whole tasks, and pushes their batches on the tasks' streams.
class TaskSource final : public BatchSource {
 public:
  TaskSource(ClusterConnection& connection, const std::shared_ptr<const StoredDataset>& dataset,
             const Unpushed& unpushed, std::optional<Following> following)
      : BatchSource(connection, dataset, unpushed, std::move(following)) {}

  bool MustPrecede(const BatchData& earlier, const BatchData& later) const override {
    return earlier.grant == later.grant;
  }
  void Push(BatchData& batch, const Operands& operands) override;
  void HandBack(const std::string& failure) override;

 private:
  std::shared_ptr<BatchData> TakeNext(std::optional<uint32_t> pass) override;
  bool TakeTask(std::optional<uint32_t> pass);
  bool HasMoreToRead();
  uint64_t CountApplied(const Grant& task);
  void PassGivenUp(Grant& task);
  void NoteApplied(Grant& task, uint64_t batches);

  std::unique_ptr<Cutter> cutter_;  // Of the last grant's data.
  std::shared_ptr<Grant> reading_;
  uint64_t read_ = 0;  // Its batches that were handed out or passed over.
};

}  // namespace gradwell
