#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "calls/call.h"
#include "datasets/batch_cutter.h"
#include "datasets/master_link.h"

namespace gradwell {

// One trainer's dealings with the master and the shards over one dataset: which batch comes next,
// and what it takes to push one.
class BatchSource {
 public:
  // The batches that have been handed out and not pushed, oldest first.
  using Unpushed = std::deque<std::shared_ptr<BatchData>>;

  BatchSource(const BatchSource&) = delete;
  BatchSource& operator=(const BatchSource&) = delete;
  virtual ~BatchSource() = default;

  // Null at the end, or where it would wait for this trainer's own batches.
  virtual std::shared_ptr<BatchData> Next(std::optional<uint32_t> pass) = 0;
  // Whether the last of those found the end.
  bool ended() const { return ended_; }

  virtual bool IsOpen(const BatchData& /*batch*/) { return true; }
  virtual bool MustPrecede(const BatchData& earlier, const BatchData& later) const = 0;
  // The batch is among the unpushed until this has returned. After an error it may be repeated.
  virtual void Push(BatchData& batch, const Operands& operands) = 0;

  // With a failure, the grant counts as failed.
  void Release(Grant& grant, const std::string& failure = {});
  // Releases whatever it holds besides the unpushed batches.
  virtual void HandBack(const std::string& failure) = 0;

 protected:
  // The first and the last must outlive this.
  BatchSource(ClusterConnection& connection, std::shared_ptr<const StoredDataset> dataset,
              const Unpushed& unpushed);

  ClusterConnection& connection() const { return *connection_; }
  const std::shared_ptr<const StoredDataset>& dataset() const { return dataset_; }
  const Unpushed& unpushed() const { return *unpushed_; }
  MasterLink& master() { return master_; }

  static wire::TaskAsk AskFor(std::optional<uint32_t> pass, bool cannot_wait);
  // Throws Error if tasks were given up.
  wire::TaskAnswer Ask(const wire::TaskAsk& ask);
  // For the answer that Next() goes by.
  void NoteEnd(bool ended, std::optional<uint32_t> pass);
  // Of the last answer's generation.
  std::shared_ptr<Grant> NewGrant(uint64_t ordinal, uint64_t floor) const;
  bool IsHeld(const Grant& grant) const;
  void Void(Grant& grant);
  void Void(Grant& grant, const VoidGrant& reason);

  // Both release the grant if they throw. An Error counts as its failure.
  void WorkOn(Grant& grant, const std::function<void()>& work);
  std::shared_ptr<BatchData> Read(BatchCutter& cutter, uint64_t task, uint64_t number,
                                  const std::shared_ptr<Grant>& grant);
  // These two throw VoidGrant.
  void Send(BatchData& batch, const Operands& operands);
  // Each shard's answer to a read that gives one number.
  std::vector<uint64_t> AskShards(const Grant& grant, wire::Action action);

 private:
  void Prepare(Call& call, const Grant& grant, uint64_t number) const;

  ClusterConnection* connection_;
  std::shared_ptr<const StoredDataset> dataset_;
  const Unpushed* unpushed_;
  MasterLink master_;
  // Waiting for a server, or reading, is not being stuck.
  const std::function<void()> still_working_ = [this] { master_.StillWorking(); };
  bool ended_ = false;
};

}  // namespace gradwell
