#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "calls/call.h"
#include "datasets/batch_cutter.h"
#include "datasets/follower.h"
#include "datasets/master_link.h"

namespace gradwell {

// One trainer's dealings with the master and the shards over one extension: which batch comes next,
// and what it takes to push one.
class BatchSource {
 public:
  // The batches that have been handed out and not pushed, oldest first.
  using Unpushed = std::deque<std::shared_ptr<BatchData>>;

  BatchSource(const BatchSource&) = delete;
  BatchSource& operator=(const BatchSource&) = delete;
  virtual ~BatchSource() = default;

  // Null at the end, where it would wait for this trainer's own batches, and when a stream has had
  // nothing for a moment.
  std::shared_ptr<BatchData> Next(std::optional<uint32_t> pass);
  // Whether the last of those found the end.
  bool ended() const { return ended_; }
  // What was given up, if that was the end of the whole extension.
  const std::string& failure() const { return failure_; }
  // False if it was stopped before that pass. It asks the master.
  bool HasPass(uint32_t pass);

  // Both are for DatasetReader::Stop(), which voids the batches in between. They throw DataLoss if
  // a rewind has come since the last batch.
  void AskToStop();
  void AwaitStop();

  // Of the master's last answer.
  Generation generation() const { return master_.generation(); }

  // See DatasetReader.
  virtual void AnnounceRounds() {}
  virtual bool IsOpen(const BatchData& /*batch*/) { return true; }
  virtual bool MustPrecede(const BatchData& earlier, const BatchData& later) const = 0;
  // The batch is among the unpushed until this has returned. After an error it may be repeated.
  virtual void Push(BatchData& batch, const Operands& operands) = 0;

  // In place of that, for a batch that is a trial.
  void PassTrial(const BatchData& trial, const Operands& operands);
  // For a stream's rows that its caller finds unfit.
  void SetAside(const BatchData& batch, const BatchData::Unread& unread);

  // With a failure, the grant counts as failed.
  void Release(Grant& grant, const std::string& failure = {}, bool is_unreadable = false);
  // For one that was released with no failure.
  void Blame(const Grant& grant, const std::string& failure);
  void Void(Grant& grant);
  // Releases whatever it holds besides the unpushed batches.
  virtual void HandBack(const std::string& failure) = 0;

 protected:
  // The first and the last must outlive this.
  BatchSource(ClusterConnection& connection, std::shared_ptr<const StoredDataset> dataset,
              const Unpushed& unpushed, std::optional<Following> following);

  // As Next(), but that a stream's batch may be empty or under suspicion.
  virtual std::shared_ptr<BatchData> TakeNext(std::optional<uint32_t> pass) = 0;
  // One that has been taken, and is to be handed out next.
  std::shared_ptr<BatchData>& early() { return early_; }
  const std::shared_ptr<BatchData>& early() const { return early_; }
  bool is_stream() const { return follower_.has_value(); }

  ClusterConnection& connection() const { return *connection_; }
  const std::shared_ptr<const StoredDataset>& dataset() const { return dataset_; }
  const Unpushed& unpushed() const { return *unpushed_; }
  MasterLink& master() { return master_; }

  static wire::TaskAsk AskFor(std::optional<uint32_t> pass, bool cannot_wait);
  // It closes a stopped dataset, and looks at a stream's source, if the master asks for that.
  wire::TaskAnswer Ask(wire::TaskAsk ask);
  // Once no shard takes another batch. It throws VoidGrant.
  virtual void AfterClosing() {}
  // For the answer that Next() goes by.
  void NoteEnd(bool ended, std::optional<uint32_t> pass);
  // Of the last answer's generation.
  std::shared_ptr<Grant> NewGrant(uint64_t ordinal, uint64_t floor) const;
  // With its data, and what a stream leaves out.
  std::shared_ptr<Grant> NewGrant(const wire::TaskAnswer& answer, uint64_t floor);
  std::unique_ptr<Cutter> NewCutter(const std::shared_ptr<const StoredDataset>& data,
                                    size_t memory_bytes = Shuffler::kMemoryBytes) const;
  bool IsHeld(const Grant& grant) const;
  void Void(Grant& grant, const VoidGrant& reason);

  // Both release the grant if they throw. An Error counts as its failure.
  void WorkOn(Grant& grant, const std::function<void()>& work, bool reads = false);
  // The second also does if a stream's source cannot be read for now, and then returns null.
  std::shared_ptr<BatchData> Read(Cutter& cutter, uint64_t task, uint64_t number,
                                  const std::shared_ptr<Grant>& grant);
  // These three throw VoidGrant.
  void SendNothing(const wire::TaskStream& stream, Generation generation, uint64_t number);
  void Send(BatchData& batch, const Operands& operands);
  // Each shard's answer to a read that gives one number.
  std::vector<uint64_t> AskShards(const Grant& grant, wire::Action action);

 private:
  void Prepare(Call& call, const TaskUpdate& update) const;
  void TellShards(wire::Action action);
  void CheckNotRewound(Generation before) const;
  void Look(const wire::Look& look, wire::TaskAsk& next);
  std::shared_ptr<BatchData> ReadSegment(const std::function<std::shared_ptr<BatchData>()>& cut,
                                         const std::shared_ptr<Grant>& grant, uint64_t number);
  std::shared_ptr<BatchData> NextTrial(const BatchData& batch);

  ClusterConnection* connection_;
  std::shared_ptr<const StoredDataset> dataset_;
  const Unpushed* unpushed_;
  const uint64_t steps_ = dataset_->steps();
  MasterLink master_;
  std::optional<Follower> follower_;
  std::shared_ptr<BatchData> early_;
  // Waiting for a server, or reading, is not being stuck.
  const std::function<void()> still_working_ = [this] { master_.StillWorking(); };
  bool ended_ = false;
  bool has_seen_last_end_ = false;  // And not only that of an earlier pass.
  std::string failure_;
  std::optional<Generation> begun_in_;
};

}  // namespace gradwell
