#pragma once

#include <map>

#include "data/round_plan.h"
#include "datasets/batch_source.h"

namespace gradwell {

// For ssp and sync: takes one batch at a time, each with a stream to itself.
//
// The oldest batch that the caller holds is always open, so a pull need not wait: Next() waits for
// a batch that is, and Push() for the round of the one after.
class RoundSource final : public BatchSource {
 public:
  RoundSource(ClusterConnection& connection, const std::shared_ptr<const StoredDataset>& dataset,
              const Unpushed& unpushed, std::optional<Following> following);

  void AnnounceRounds() override { announces_rounds_ = true; }
  bool IsOpen(const BatchData& batch) override;
  bool MustPrecede(const BatchData& earlier, const BatchData& later) const override {
    return !earlier.grant->is_void() && !later.grant->is_void();
  }
  void Push(BatchData& batch, const Operands& operands) override;
  void HandBack(const std::string& failure) override;

 private:
  std::shared_ptr<BatchData> TakeNext(std::optional<uint32_t> pass) override;
  bool is_sync() const { return dataset()->record.pacing.is_sync(); }
  uint64_t total() const { return dataset()->record.tasks * dataset()->record.passes; }
  bool is_at_end() { return master().floor() == total() || closed_in_ == master().generation(); }
  // The oldest that is still to be trained by this trainer, or null.
  BatchData* FirstHeld(const BatchData* but = nullptr) const;
  void NoteHolding(bool holds);

  wire::TaskAnswer Consult(const wire::TaskAsk& ask);
  void AfterClosing() override;
  void NameRound();
  void NoteApplied();
  bool CompareRounds();
  void AnnounceRound();
  std::shared_ptr<BatchData> Take(const wire::TaskAnswer& answer);
  bool Await(BatchData& batch);
  void CheckWeights(BatchData& batch, const Operands& operands);
  bool Deliver(BatchData& batch, const Operands& operands);
  void AwaitNext(const BatchData& pushed, bool will_pull);

  const RoundGrid grid_ = dataset()->record.grid();
  // These three are of the last grant's data.
  std::shared_ptr<const StoredDataset> data_;
  std::optional<RoundPlan> plan_;
  std::map<uint32_t, std::unique_ptr<Cutter>> cutters_;  // By stripe.
  bool has_warned_ = false;
  bool announces_rounds_ = false;
  std::optional<std::pair<Generation, uint64_t>> announced_;
  std::optional<Generation> closed_in_;  // It was stopped, and ends at the floor.
};

}  // namespace gradwell
