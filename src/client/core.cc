#include "client/core.h"

#include <unistd.h>

#include "base/fail.h"

namespace gradwell {

std::shared_ptr<ClientCore> ClientCore::Connect(std::string_view address, ClientOptions options) {
  const std::string inherited = InheritedClusterAddress();
  if (address.empty()) address = inherited;
  if (address.empty()) Fail("no cluster address was given, and GRADWELL_CLUSTER is not set");
  if (options.timeout && !(options.timeout->count() > 0)) {
    Fail("the timeout must be positive, not {} s", options.timeout->count());
  }
  const std::function<void()> check_interrupt = options.check_interrupt;
  Waiter waiter(options.timeout, check_interrupt);
  // A forked child has the parent's locks in any state and none of its threads, so it cannot take
  // its copy apart.
  return {new ClientCore(address, std::move(options), waiter), [](ClientCore* core) {
            if (!core->forked()) delete core;
          }};
}

ClientCore::ClientCore(std::string_view address, ClientOptions options, Waiter& waiter)
    : process_(getpid()), options_(std::move(options)), cluster_(address, waiter) {}

bool ClientCore::forked() const { return process_ != getpid(); }

void ClientCore::CheckProcess() const {
  if (forked()) {
    Fail("this client belongs to process {}: connect again after a fork", process_);
  }
}

AsyncQueue& ClientCore::async_queue() {
  CheckProcess();
  return async_queue_;
}

Turn* ClientCore::current_turn() {
  CheckProcess();
  const std::lock_guard lock(mutex_);
  const auto found = turns_.find(std::this_thread::get_id());
  return found == turns_.end() ? nullptr : found->second;
}

void ClientCore::set_current_turn(Turn* turn) {
  const std::lock_guard lock(mutex_);
  turns_.erase(std::this_thread::get_id());
  if (turn != nullptr) turns_.emplace(std::this_thread::get_id(), turn);
}

std::unique_ptr<Session> ClientCore::TakeSession() {
  CheckProcess();
  const std::lock_guard lock(mutex_);
  if (idle_sessions_.empty()) return std::make_unique<Session>(cluster_);
  std::unique_ptr<Session> session = std::move(idle_sessions_.back());
  idle_sessions_.pop_back();
  return session;
}

void ClientCore::ReturnSession(std::unique_ptr<Session> session) {
  const std::lock_guard lock(mutex_);
  idle_sessions_.push_back(std::move(session));
}

}  // namespace gradwell
