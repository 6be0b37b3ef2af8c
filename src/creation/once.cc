#include "creation/once.h"

#include <algorithm>

#include "base/fail.h"
#include "calls/find.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// A rewind can undo only a block that has written to the cluster. All who have passed such a block
// rely on it, and the others just leave it to be run again.
DoneKey WroteKey(DoneKey block) { return done_keys::Of("wrote", block); }

void RelyOnBlock(ClusterConnection& connection, DoneKey key, const std::string& name) {
  connection.ledger().NoteDone(key, fmt::format("what once({}) did", Quoted(name)));
}

}  // namespace

std::optional<Claim> OnceBlocks::Enter(const std::string& name, DoneKey key) {
  keys::CheckName("an action", name);
  Membership& membership = connection_->membership("Once");
  std::unique_lock lock(mutex_);
  if (const auto inside = threads_.find(name);
      inside != threads_.end() && inside->second == std::this_thread::get_id()) {
    Fail("cannot run {} inside itself: it would wait for ever", Quoted(name));
  }
  lock.unlock();
  const auto is_done = [&] {
    Call call(*connection_);
    const std::vector<bool> done = AreDone(call, std::array{key, WroteKey(key)});
    if (done[1]) RelyOnBlock(*connection_, key, name);
    return done[0] || done[1];
  };
  Waiter waiter = connection_->NewWaiter();
  connection_->cluster().RelyOnState(waiter);
  std::optional<Claim> claim = membership.ClaimJob(keys::kOnceSeats + name, is_done, waiter, [&] {
    return "another trainer to finish " + Quoted(name);
  });
  lock.lock();
  if (claim) threads_[name] = std::this_thread::get_id();
  return claim;
}

void OnceBlocks::Leave(const std::string& name) {
  const std::lock_guard lock(mutex_);
  threads_.erase(name);
}

bool OnceBlocks::IsInsideAny() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      threads_, [](const auto& each) { return each.second == std::this_thread::get_id(); });
}

OnceElection::OnceElection(std::shared_ptr<OnceBlocks> blocks, std::string_view name, bool forever)
    : blocks_(std::move(blocks)),
      name_(name),
      key_(done_keys::Once(
          name, forever ? done_keys::kModelScope : blocks_->connection().progress().once_scope())),
      claim_(blocks_->Enter(name_, key_)),
      writes_before_(blocks_->connection().progress().writes()) {}

OnceElection::~OnceElection() {
  if (claim_ && !blocks_->connection().forked()) blocks_->Leave(name_);
}

// After a rewind, the call's audit comes first, and fails if that has undone the block's writes.
void OnceElection::Finish() {
  ClusterConnection& connection = blocks_->connection();
  const bool has_written = connection.progress().writes() != writes_before_;
  std::vector keys = {key_};
  if (has_written) keys.push_back(WroteKey(key_));
  Call call(connection);
  NoteDone(call, keys);
  call.RunChore();
  if (has_written) RelyOnBlock(connection, key_, name_);
}

}  // namespace gradwell
