#pragma once

#include <string>
#include <vector>

#include "history/history.h"
#include "master/origin_search.h"
#include "master/queue_keeper.h"

namespace gradwell {

// Covers every extension that the store no longer lists.
wire::Horizon ReadHorizon(Store& store, Waiter& waiter);

// Folds extensions that have ended into the history, and puts both back for a restore. Neither may
// overlap the other, or a checkpoint.
class HistoryKeeper {
 public:
  // The first two must outlive this. The history is as the store has it.
  HistoryKeeper(LeaderContext& context, QueueKeeper& queues, DatasetHistory history)
      : context_(&context), queues_(&queues), history_(std::move(history)) {}

  const DatasetHistory& history() const { return history_; }

  Task<> FoldIfDue();
  // Makes the store's datasets and queues those of the origin. It can be done again.
  Task<> Restore(const Origin& origin);

 private:
  size_t CountOver() const;
  void Fold(Waiter& waiter);
  void RestoreExtensions(const Origin& origin, Waiter& waiter) const;
  void Unlist(const std::vector<Extension>& extensions, Waiter& waiter) const;

  LeaderContext* context_;
  QueueKeeper* queues_;
  DatasetHistory history_;
  size_t left_unfolded_ = 0;  // Of those that were over, by the last attempt.
};

}  // namespace gradwell
