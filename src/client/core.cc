#include "client/core.h"

#include <unistd.h>

#include "base/fail.h"
#include "client/placed_cluster.h"
#include "client/settings.h"
#include "membership/cluster_address.h"

namespace gradwell {

ClientSetup ClientSetup::For(std::string_view address) {
  const std::string inherited = InheritedClusterAddress();
  if (address.empty()) address = inherited;
  if (address.empty()) Fail("no cluster address was given, and {} is not set", kClusterVariable);
  ClientSetup setup = {FixedServersOf(address)};
  if (setup.fixed_servers.empty()) setup.store = address;
  return setup;
}

Client ClientCore::Connect(const ClientSetup& setup, ClientOptions options) {
  if (options.timeout && !(options.timeout->count() > 0)) {
    Fail("the timeout must be positive, not {} s", options.timeout->count());
  }
  const std::function<void()> check_interrupt = options.check_interrupt;
  Waiter waiter = Waiter(options.timeout, check_interrupt).Outspoken();
  // A forked child has the parent's locks in any state and none of its threads, so it cannot take
  // its copy apart.
  return Client({new ClientCore(setup, std::move(options), waiter), [](ClientCore* core) {
                   if (!core->forked()) delete core;
                 }});
}

ClientCore::ClientCore(const ClientSetup& setup, ClientOptions options, Waiter& waiter)
    : process_(getpid()),
      options_(WithEnvironment(std::move(options))),
      credentials_(Credentials::Inherited(options_.token)),
      membership_(setup.store.empty()
                      ? nullptr
                      : std::make_unique<Membership>(setup.store, Member::Self(setup.role),
                                                     MembershipOptions{.credentials = credentials_},
                                                     waiter)),
      cluster_(setup.fixed_servers.empty()
                   ? std::unique_ptr<Cluster>(std::make_unique<PlacedCluster>(*membership_, waiter))
                   : std::make_unique<FixedCluster>(setup.fixed_servers, credentials_, waiter)),
      ledger_(cluster_->routing()->generation) {}

Membership& ClientCore::membership(std::string_view needed_by) {
  CheckProcess();
  if (!membership_) {
    Fail(
        "{} needs a cluster with a store and a master, and static:// has neither (use `gradwell "
        "run`, or etcd)",
        needed_by);
  }
  return *membership_;
}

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

Reporter& ClientCore::reporter() {
  CheckProcess();
  return reporter_;
}

std::shared_ptr<Turn> ClientCore::current_turn() {
  CheckProcess();
  const std::lock_guard lock(mutex_);
  const auto found = turns_.find(std::this_thread::get_id());
  return found == turns_.end() ? nullptr : found->second;
}

void ClientCore::set_turn(std::thread::id thread, std::shared_ptr<Turn> turn) {
  const std::lock_guard lock(mutex_);
  turns_.erase(thread);
  if (turn) turns_.emplace(thread, std::move(turn));
}

std::thread::id ClientCore::actor(const std::string& job) {
  CheckProcess();
  const std::lock_guard lock(mutex_);
  const auto found = actors_.find(job);
  return found == actors_.end() ? std::thread::id() : found->second;
}

void ClientCore::set_actor(const std::string& job, std::thread::id thread) {
  const std::lock_guard lock(mutex_);
  actors_.erase(job);
  if (thread != std::thread::id()) actors_.emplace(job, thread);
}

std::unique_ptr<Session> ClientCore::TakeSession() {
  CheckProcess();
  const std::lock_guard lock(mutex_);
  if (idle_sessions_.empty())
    return std::make_unique<Session>(*cluster_, ledger_, options_.transport);
  std::unique_ptr<Session> session = std::move(idle_sessions_.back());
  idle_sessions_.pop_back();
  return session;
}

void ClientCore::ReturnSession(std::unique_ptr<Session> session) {
  const std::lock_guard lock(mutex_);
  idle_sessions_.push_back(std::move(session));
}

}  // namespace gradwell
