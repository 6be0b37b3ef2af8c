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

Settings LeaderStore::ChangeSettings(const std::function<void(Settings&)>& change,
                                     Waiter& waiter) const {
  const auto while_leading = [&](Settings& settings) {
    if (claim_->superseded()) throw Deposed();
    change(settings);
  };
  return gradwell::ChangeSettings(reads(), while_leading, waiter, {claim_->guard()});
}

}  // namespace gradwell
