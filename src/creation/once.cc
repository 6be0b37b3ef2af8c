#include "creation/once.h"

#include "base/fail.h"
#include "calls/audit.h"
#include "records/keys.h"

namespace gradwell {

std::optional<Claim> OnceBlocks::Enter(const std::string& name) {
  keys::CheckName("an action", name);
  Membership& membership = connection_->membership("Once");
  std::unique_lock lock(mutex_);
  if (const auto inside = threads_.find(name);
      inside != threads_.end() && inside->second == std::this_thread::get_id()) {
    Fail("cannot run {} inside itself: it would wait for ever", Quoted(name));
  }
  lock.unlock();
  Waiter waiter = connection_->NewWaiter();
  std::optional<Claim> claim = membership.ClaimJob(
      keys::kOnce + name, waiter, [&] { return "another trainer to finish " + Quoted(name); });
  lock.lock();
  if (claim) threads_[name] = std::this_thread::get_id();
  return claim;
}

void OnceBlocks::Leave(const std::string& name) {
  const std::lock_guard lock(mutex_);
  threads_.erase(name);
}

OnceElection::~OnceElection() {
  if (claim_ && !blocks_->connection().forked()) blocks_->Leave(name_);
}

// A rewind takes back the marks of actions that it may have undone. So this one is written only in
// a generation whose audit has passed, and before the next has begun to be prepared.
void OnceElection::Finish() {
  ClusterConnection& connection = blocks_->connection();
  const Membership& membership = connection.membership();
  Store& store = membership.store();
  for (Waiter waiter = connection.NewWaiter();;
       waiter.BackOff([] { return "the cluster to be restored"; })) {
    const Generation generation = AwaitGeneration(connection);
    const Entry entry =
        store.Get(keys::kCheckpoints, waiter).value_or(Entry{keys::kCheckpoints, "{}"});
    const Transaction mark = {.guards = {{entry.key, entry.modified}},
                              .puts = {{keys::kOnce + name_, Encode(membership.self())}}};
    if (Decode<CheckpointRecord>(entry).generation == generation &&
        store.Commit(mark, waiter).outcome == CommitResult::Outcome::kApplied) {
      return;
    }
  }
}

}  // namespace gradwell
