#pragma once

#include <optional>

#include "store/request.h"

namespace gradwell {

// Commits a transaction, and finds out whether it was applied even if answers are lost. It has no
// I/O.
//
// The transaction must guard the key of its first put, so that it cannot be applied twice. That
// put's value or lease must be one that no other writer would use, so that reading it back tells
// whose write it was. If another writer replaces it before it is read back, the outcome is
// kGuardFailed, and if its lease ends first, kLeaseLost: after a lost answer, neither proves that
// it was never applied.
class ConfirmedCommit {
 public:
  explicit ConfirmedCommit(Transaction transaction);

  StoreRequest request() const;
  // Returns the result once it is known. Its outcome is never kUnknown.
  std::optional<CommitResult> OnReply(const StoreReply& reply);
  // An attempt may then still be on its way, and would be applied if the guards held again.
  bool has_lost_answer() const { return state_ != State::kSending; }

 private:
  enum class State { kSending, kResending, kReadingBack };

  Transaction transaction_;
  State state_ = State::kSending;
  CommitResult refusal_;  // That led to reading back.
};

// Both run one on this thread.
CommitResult CommitAndConfirm(Store& store, ConfirmedCommit& commit, Waiter& waiter);
CommitResult CommitAndConfirm(Store& store, const Transaction& transaction, Waiter& waiter);

}  // namespace gradwell
