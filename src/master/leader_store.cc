#include "master/leader_store.h"

#include "base/fail.h"
#include "base/log.h"
#include "membership/scale.h"
#include "store/confirmed_commit.h"

namespace gradwell {

void LeaderStore::Commit(Transaction transaction, Waiter& waiter) const {
  const std::string key = transaction.puts.at(0).key;
  for (; !claim_->superseded(); waiter.Silent().Pause(Seconds(1), {})) {
    try {
      const std::optional<Entry> entry = reads().Get(key, waiter);
      transaction.guards = {claim_->guard(), {key, entry ? entry->modified : Revision::kNone}};
      if (CommitAndConfirm(reads(), transaction, waiter).outcome == CommitResult::Outcome::kApplied)
        return;
      const std::optional<Entry> tenure = reads().Get(claim_->guard().key, waiter);
      if (!tenure || tenure->modified != claim_->tenure()) break;
    } catch (const Error& error) {
      // As when its user may no longer write. Trainers go on meanwhile.
      Log(LogLevel::kWarning, "cannot write {}: {}", Quoted(key), error.what());
    }
  }
  throw Deposed();
}

void LeaderStore::PutAll(std::vector<Transaction::Put> puts, Waiter& waiter) const {
  Transaction batch;
  size_t bytes = 0;
  for (Transaction::Put& put : puts) {
    const size_t own_bytes = put.key.size() + put.value.size();
    const bool is_full = batch.puts.size() >= Transaction::kMaxOperations * 3 / 4 ||
                         bytes + own_bytes > Transaction::kMaxBytes / 2;
    if (is_full && !batch.puts.empty()) {
      Commit(std::exchange(batch, {}), waiter);
      bytes = 0;
    }
    bytes += own_bytes;
    batch.puts.push_back(std::move(put));
  }
  if (!batch.puts.empty()) Commit(std::move(batch), waiter);
}

Settings LeaderStore::ChangeSettings(const std::function<void(Settings&)>& change,
                                     Waiter& waiter) const {
  const auto while_leading = [&](Settings& settings) {
    if (claim_->superseded()) throw Deposed();
    change(settings);
  };
  return gradwell::ChangeSettings(reads(), while_leading, waiter, {claim_->guard()});
}

}  // namespace gradwell
