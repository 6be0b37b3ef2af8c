#include "gradwell/client.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "calls/find.h"
#include "calls/prepare.h"
#include "client/core.h"
#include "creation/initialization.h"

namespace gradwell {

struct AsyncCall {
  std::shared_ptr<ClusterConnection> connection;
  Gradients gradients;
  Outputs outputs;
  std::shared_future<void> result;
  bool awaited = false;
};

namespace {

std::shared_ptr<OpenParameter> Opened(const Client& client, std::shared_ptr<KnownParameter> known) {
  return std::make_shared<OpenParameter>(ClientCore::ConnectionOf(client), std::move(known));
}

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
  return Tensor(Opened(*this, ClientCore::CatalogueOf(*this)->Open(spec, initial.bytes())));
}

Table Client::OpenTable(std::string_view name, size_t dim, const Optimizer& optimizer,
                        const Initializer& init, const Retention& retention,
                        Storage storage) const {
  const Spec spec = {.name = std::string(name),
                     .is_table = true,
                     .shape = {static_cast<int64_t>(dim)},
                     .rule = Rule::From(optimizer),
                     .init = RowInit::From(init),
                     .retention = retention,
                     .storage = storage};
  return Table(Opened(*this, ClientCore::CatalogueOf(*this)->Open(spec, {})));
}

Tensor Client::GetTensor(std::string_view name) const {
  return Tensor(Opened(*this, ClientCore::CatalogueOf(*this)->OpenExisting(name, false)));
}

Table Client::GetTable(std::string_view name) const {
  return Table(Opened(*this, ClientCore::CatalogueOf(*this)->OpenExisting(name, true)));
}

bool Client::Initialize(bool selected, const std::function<void()>& create,
                        std::string_view group) const {
  if (selected && !create) Fail("the selected trainer must say how to create {}", Quoted(group));
  for (;;) {
    Initialization election(ClientCore::CatalogueOf(*this), selected, group);
    if (!election.won()) return false;
    try {
      create();
      election.Finish();
      return true;
    } catch (const Superseded& error) {
      gradwell::Log(LogLevel::kWarning, "initialising {}: {}", Quoted(group), error.what());
    }
  }
}

std::vector<std::string> Client::Names() const {
  Call call(*ClientCore::ConnectionOf(*this));
  std::vector<std::string> names;
  for (const auto& [key, description] : Describe(call, ListKeys(call)))
    names.push_back(description.spec().name());
  std::ranges::sort(names);
  return names;
}

void Client::Close() const { ClientCore::Close(*this); }

bool Client::Once(std::string_view name, const std::function<void()>& action, OnceFor scope) const {
  if (!action) Fail("there is no action for {}", Quoted(name));
  OnceElection election(ClientCore::OnceBlocksOf(*this), name, scope == OnceFor::kEver);
  if (!election.won()) return false;
  action();
  election.Finish();
  return true;
}

std::string Client::OnceValue(std::string_view name, const std::function<std::string()>& action,
                              OnceFor scope) const {
  if (!action) Fail("there is no action for {}", Quoted(name));
  OnceElection election(ClientCore::OnceBlocksOf(*this), name, scope == OnceFor::kEver);
  if (election.won()) election.Finish(action());
  return election.ReadValue();
}

void Client::Log(const LoggedValues& values) const { ClientCore::ReporterOf(*this)->Log(values); }

void Client::Push(const Gradients& gradients) const { Update(gradients, {}, {}); }

void Client::Pull(const Outputs& outputs) const { Update({}, {}, outputs); }

void Client::PushPull(const Gradients& gradients, const Outputs& outputs) const {
  Update(gradients, {}, outputs);
}

void Client::Update(const Gradients& gradients, const Assignments& assignments,
                    const Outputs& outputs) const {
  RunUpdate(*ClientCore::ConnectionOf(*this), Operands::Of(gradients, assignments, outputs));
}

void Client::SetLr(const Rates& rates) const { SetRates(*ClientCore::ConnectionOf(*this), rates); }

Pending Client::PushAsync(Gradients gradients) const {
  return PushPullAsync(std::move(gradients), {});
}

Pending Client::PullAsync(Outputs outputs) const { return PushPullAsync({}, std::move(outputs)); }

// The Pending owns the handles, so the queue's thread is never the one to destroy the queue.
Pending Client::PushPullAsync(Gradients gradients, Outputs outputs) const {
  auto call = std::make_unique<AsyncCall>(
      AsyncCall{ClientCore::ConnectionOf(*this), std::move(gradients), std::move(outputs)});
  call->result =
      ClientCore::AsyncQueueOf(*this)->Submit(std::packaged_task<void()>([queued = call.get()] {
        RunUpdate(*queued->connection, Operands::Of(queued->gradients, {}, queued->outputs));
      }));
  return Pending(std::move(call));
}

Pending::Pending(std::unique_ptr<AsyncCall> call) : call_(std::move(call)) {}

Pending::Pending(Pending&& other) noexcept = default;

Pending& Pending::operator=(Pending&& other) noexcept {
  const Pending replaced(std::exchange(call_, std::move(other.call_)));
  return *this;
}

Pending::~Pending() {
  if (!call_ || call_->awaited || call_->connection->forked()) return;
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
  if (call_->connection->forked()) call_->connection->CheckProcess();
  call_->awaited = true;
  call_->result.get();
}

}  // namespace gradwell
