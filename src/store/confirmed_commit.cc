#include "store/confirmed_commit.h"

#include <algorithm>

#include "base/check.h"

namespace gradwell {

ConfirmedCommit::ConfirmedCommit(Transaction transaction) : transaction_(std::move(transaction)) {
  GRADWELL_CHECK(std::ranges::count(transaction_.guards, transaction_.puts.at(0).key,
                                    &Transaction::Guard::key) > 0);
}

StoreRequest ConfirmedCommit::request() const {
  if (state_ == State::kReadingBack) return GetKey{transaction_.puts[0].key};
  return transaction_;
}

// Reading back at once would not do, since the lost attempt may still be on its way. Once another
// attempt has an answer, the guard stops any that comes later.
std::optional<CommitResult> ConfirmedCommit::OnReply(const StoreReply& reply) {
  using Outcome = CommitResult::Outcome;
  if (state_ == State::kReadingBack) {
    const auto& stored = std::get<std::optional<Entry>>(reply);
    const Transaction::Put& put = transaction_.puts[0];
    const bool is_ours = stored && stored->value == put.value && stored->lease == put.lease;
    return is_ours ? CommitResult{Outcome::kApplied, stored->modified} : refusal_;
  }
  const auto& result = std::get<CommitResult>(reply);
  if (result.outcome == Outcome::kUnknown) {
    state_ = State::kResending;
  } else if (result.outcome == Outcome::kGuardFailed && state_ == State::kResending) {
    state_ = State::kReadingBack;
    refusal_ = result;
  } else {
    return result;
  }
  return std::nullopt;
}

CommitResult CommitAndConfirm(Store& store, ConfirmedCommit& commit, Waiter& waiter) {
  for (;;) {
    if (const auto result = commit.OnReply(Perform(store, commit.request(), waiter)))
      return *result;
  }
}

CommitResult CommitAndConfirm(Store& store, const Transaction& transaction, Waiter& waiter) {
  ConfirmedCommit commit(transaction);
  return CommitAndConfirm(store, commit, waiter);
}

}  // namespace gradwell
