#include "gradwell/client.h"

#include "base/fail.h"
#include "base/log.h"
#include "client/audit.h"
#include "client/call.h"
#include "client/catalogue.h"
#include "client/core.h"
#include "client/load.h"
#include "client/open.h"
#include "membership/checkpoint_request.h"
#include "membership/keys.h"

namespace gradwell {

struct AsyncCall {
  std::shared_ptr<ClientCore> core;
  Gradients gradients;
  Outputs outputs;
  std::shared_future<void> result;
  bool awaited = false;
};

namespace {

void PushAndPull(ClientCore& core, const Gradients& gradients, const Outputs& outputs) {
  Call call(core);
  call.Add(gradients, outputs);
  call.Run();
}

// A rewind takes back the marks of actions that it may have undone. So this one is written only in
// a generation whose audit has passed, and before the next has begun to be prepared.
void MarkDone(ClientCore& core, const std::string& job, Waiter& waiter) {
  Store& store = core.membership().store();
  for (;; waiter.BackOff([] { return "the cluster to be restored"; })) {
    const Generation generation = AwaitGeneration(core);
    const Entry entry =
        store.Get(keys::kCheckpoints, waiter).value_or(Entry{keys::kCheckpoints, "{}"});
    const Transaction mark = {.guards = {{entry.key, entry.modified}},
                              .puts = {{job, Encode(core.membership().self())}}};
    if (Decode<CheckpointRecord>(entry).generation == generation &&
        store.Commit(mark, waiter).outcome == CommitResult::Outcome::kApplied)
      return;
  }
}

// While it lives, the parameters that this thread creates belong to the turn.
class GroupScope {
 public:
  GroupScope(ClientCore& core, Turn& turn) : core_(&core) { core.set_current_turn(&turn); }
  GroupScope(const GroupScope&) = delete;
  GroupScope& operator=(const GroupScope&) = delete;
  ~GroupScope() { core_->set_current_turn(nullptr); }

 private:
  ClientCore* core_;
};

}  // namespace

Client Client::Connect(std::string_view address, ClientOptions options) {
  return ClientCore::Connect(ClientSetup::For(address), std::move(options));
}

Tensor Client::OpenTensor(std::string_view name, const ArrayView& initial,
                          const Optimizer& optimizer) const {
  const auto count = static_cast<int64_t>(initial.bytes().size() / DTypeSize(initial.dtype()));
  const Spec spec = {.name = std::string(name),
                     .dtype = initial.dtype(),
                     .shape = initial.shape().value_or(Shape{count}),
                     .rule = Rule::From(optimizer)};
  return Tensor(OpenOrCreate(core_, spec, initial.bytes()));
}

Table Client::OpenTable(std::string_view name, size_t dim, const Optimizer& optimizer,
                        const Initializer& init) const {
  const Spec spec = {.name = std::string(name),
                     .is_table = true,
                     .shape = {static_cast<int64_t>(dim)},
                     .rule = Rule::From(optimizer),
                     .init = RowInit::From(init)};
  return Table(OpenOrCreate(core_, spec, {}));
}

Tensor Client::GetTensor(std::string_view name) const {
  return Tensor(OpenExisting(core_, name, false));
}

Table Client::GetTable(std::string_view name) const {
  return Table(OpenExisting(core_, name, true));
}

bool Client::Initialize(bool selected, const std::function<void()>& create,
                        std::string_view group) const {
  if (group.empty() || group.size() > kMaxNameBytes) {
    Fail("a group's name takes 1 to {} bytes, not {}", kMaxNameBytes, group.size());
  }
  if (selected && !create) Fail("the selected trainer must say how to create {}", Quoted(group));
  if (core_->current_turn() != nullptr) {
    Fail("cannot initialise {} inside another group: it would wait for itself", Quoted(group));
  }
  Call call(*core_);
  if (!selected) {
    WaitUntilInitialized(*core_, call, group);
    return false;
  }
  while (!IsInitialized(call, group)) {
    try {
      Turn turn(*core_, call);
      if (IsInitialized(call, group)) break;
      {
        const GroupScope scope(*core_, turn);
        create();
      }
      call.waiter().Renew();  // The user's own time does not count against the deadline.
      turn.Finish(call, group);
      return true;
    } catch (const Superseded& error) {
      Log(LogLevel::kWarning, "initialising {}: {}", Quoted(group), error.what());
      call.waiter().Renew();
    }
  }
  return false;
}

std::string Client::Checkpoint() const {
  const Membership& membership = core_->membership("a checkpoint");
  Waiter waiter = core_->NewWaiter();
  std::string path = RequestCheckpoint(membership, waiter);
  AwaitGeneration(*core_);  // A rewind may have come first.
  return path;
}

void Client::Load(const std::string& path) const { LoadModel(*this, ModelFile(path)); }

bool Client::Once(std::string_view name, const std::function<void()>& action) const {
  keys::CheckName("an action", name);
  if (!action) Fail("there is no action for {}", Quoted(name));
  Membership& membership = core_->membership("Once");
  const std::string job = keys::kOnce + std::string(name);
  Waiter waiter = core_->NewWaiter();
  const std::optional<Claim> claim =
      membership.ClaimJob(job, waiter, [&] { return "another trainer to finish " + Quoted(name); });
  if (!claim) return false;
  action();
  waiter.Renew();
  MarkDone(*core_, job, waiter);
  return true;
}

void Client::Push(const Gradients& gradients) const { PushAndPull(*core_, gradients, {}); }

void Client::Pull(const Outputs& outputs) const { PushAndPull(*core_, {}, outputs); }

void Client::PushPull(const Gradients& gradients, const Outputs& outputs) const {
  PushAndPull(*core_, gradients, outputs);
}

Pending Client::PushAsync(Gradients gradients) const {
  return PushPullAsync(std::move(gradients), {});
}

Pending Client::PullAsync(Outputs outputs) const { return PushPullAsync({}, std::move(outputs)); }

// The Pending owns the handles, so the queue's thread is never the one to destroy the queue.
Pending Client::PushPullAsync(Gradients gradients, Outputs outputs) const {
  auto call =
      std::make_unique<AsyncCall>(AsyncCall{core_, std::move(gradients), std::move(outputs)});
  call->result = core_->async_queue().Submit(std::packaged_task<void()>(
      [queued = call.get()] { PushAndPull(*queued->core, queued->gradients, queued->outputs); }));
  return Pending(std::move(call));
}

Pending::Pending(std::unique_ptr<AsyncCall> call) : call_(std::move(call)) {}

Pending::Pending(Pending&& other) noexcept = default;

Pending& Pending::operator=(Pending&& other) noexcept {
  const Pending replaced(std::exchange(call_, std::move(other.call_)));
  return *this;
}

Pending::~Pending() {
  if (!call_ || call_->awaited || call_->core->forked()) return;
  try {
    Wait();
  } catch (const std::exception& error) {
    Log(LogLevel::kError, "an asynchronous call that nobody waited for failed: {}", error.what());
  } catch (...) {
    Log(LogLevel::kError, "an asynchronous call that nobody waited for was interrupted");
  }
}

bool Pending::done() const {
  return !call_ || call_->result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void Pending::Wait() {
  if (!call_) return;
  call_->core->CheckProcess();
  call_->awaited = true;
  call_->result.get();
}

}  // namespace gradwell
