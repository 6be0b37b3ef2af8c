#include "client/elections.h"

#include "base/fail.h"
#include "base/log.h"
#include "client/audit.h"
#include "membership/keys.h"

namespace gradwell {
namespace {

std::optional<Claim> ClaimAction(ClientCore& core, const std::string& job, std::string_view name) {
  keys::CheckName("an action", name);
  if (core.actor(job) == std::this_thread::get_id())
    Fail("cannot run {} inside itself: it would wait for ever", Quoted(name));
  Waiter waiter = core.NewWaiter();
  return core.membership("Once").ClaimJob(
      job, waiter, [&] { return "another trainer to finish " + Quoted(name); });
}

}  // namespace

Initialization::Initialization(std::shared_ptr<ClientCore> core, bool selected,
                               std::string_view group)
    : core_(std::move(core)), group_(group) {
  if (group.empty() || group.size() > kMaxNameBytes) {
    Fail("a group's name takes 1 to {} bytes, not {}", kMaxNameBytes, group.size());
  }
  if (core_->current_turn() != nullptr) {
    Fail("cannot initialise {} inside another group: it would wait for itself", Quoted(group));
  }
  Call call(*core_);
  if (!selected) {
    WaitUntilInitialized(*core_, call, group);
    return;
  }
  while (!turn_ && !IsInitialized(call, group)) {
    try {
      auto turn = std::make_shared<Turn>(*core_, call);
      if (!IsInitialized(call, group)) turn_ = std::move(turn);
    } catch (const Superseded& error) {
      Log(LogLevel::kDebug, "standing again: {}", error.what());
    }
  }
  if (turn_) core_->set_turn(thread_, turn_);
}

Initialization::~Initialization() {
  if (turn_ && !core_->forked()) core_->set_turn(thread_, nullptr);
}

void Initialization::Finish() {
  if (thread_ != std::this_thread::get_id()) {
    Fail("the initialisation of {} must end on the thread that began it", Quoted(group_));
  }
  Call call(*core_);
  turn_->Finish(call, group_);
}

SoleAction::SoleAction(std::shared_ptr<ClientCore> core, std::string_view name)
    : core_(std::move(core)),
      job_(keys::kOnce + std::string(name)),
      claim_(ClaimAction(*core_, job_, name)) {
  if (claim_) core_->set_actor(job_, std::this_thread::get_id());
}

SoleAction::~SoleAction() {
  if (claim_ && !core_->forked()) core_->set_actor(job_, {});
}

// A rewind takes back the marks of actions that it may have undone. So this one is written only in
// a generation whose audit has passed, and before the next has begun to be prepared.
void SoleAction::Finish() {
  const Membership& membership = core_->membership();
  Store& store = membership.store();
  for (Waiter waiter = core_->NewWaiter();;
       waiter.BackOff([] { return "the cluster to be restored"; })) {
    const Generation generation = AwaitGeneration(*core_);
    const Entry entry =
        store.Get(keys::kCheckpoints, waiter).value_or(Entry{keys::kCheckpoints, "{}"});
    const Transaction mark = {.guards = {{entry.key, entry.modified}},
                              .puts = {{job_, Encode(membership.self())}}};
    if (Decode<CheckpointRecord>(entry).generation == generation &&
        store.Commit(mark, waiter).outcome == CommitResult::Outcome::kApplied) {
      return;
    }
  }
}

}  // namespace gradwell
