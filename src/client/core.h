// What the public handles share.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/async_queue.h"
#include "client/fixed_cluster.h"
#include "client/reporter.h"
#include "client/session.h"
#include "gradwell/client.h"
#include "membership/membership.h"

namespace gradwell {

class Turn;

// What a handle knows of its parameter.
struct KnownParameter {
  KnownParameter(Spec known, Term created_in, bool sealed)
      : spec(std::move(known)),
        key(KeyOf(spec.name)),
        creator(created_in),
        term(sealed ? Term::kNone : created_in) {}

  Target target() const { return {&spec, key, term}; }

  const Spec spec;
  const ParameterKey key;
  const Term creator;
  std::atomic<Term> term;  // Term::kNone once it is sealed.
};

class OpenParameter {
 public:
  OpenParameter(std::shared_ptr<ClientCore> core, std::shared_ptr<KnownParameter> known)
      : core_(std::move(core)), known_(std::move(known)) {}

  ClientCore& core() const { return *core_; }
  const Spec& spec() const { return known_->spec; }
  Target target() const { return known_->target(); }

  // For a reader that will save or write back what it pulls, whatever the client's WireType.
  void PullExactly() const { pulls_exactly_ = true; }
  bool pulls_exactly() const { return pulls_exactly_; }

 private:
  std::shared_ptr<ClientCore> core_;
  std::shared_ptr<KnownParameter> known_;
  mutable std::atomic<bool> pulls_exactly_ = false;
};

// Where a client's servers and store are, and how it appears there.
struct ClientSetup {
  std::vector<Address> fixed_servers;  // If there are none, the store lists them.
  std::string store;                   // May be empty, with fixed servers.
  const char* role = roles::kTrainer;

  // Takes any cluster address. Throws InvalidArgument.
  static ClientSetup For(std::string_view address);
};

class ClientCore {
 public:
  static Client Connect(const ClientSetup& setup, ClientOptions options);

  static const OpenParameter& Of(const Parameter& parameter) { return *parameter.open_; }
  static const std::shared_ptr<ClientCore>& Of(const Client& client) { return client.core_; }

  const ClientOptions& options() const { return options_; }
  Cluster& cluster() { return *cluster_; }
  // Null unless the servers are fixed.
  FixedCluster* fixed_cluster() { return dynamic_cast<FixedCluster*>(cluster_.get()); }
  // Throws InvalidArgument, saying what needs it, if there is no store.
  Membership& membership(std::string_view needed_by = "this call");
  bool has_store() const { return membership_ != nullptr; }
  Ledger& ledger() { return ledger_; }
  RoundBook& rounds() { return rounds_; }
  AsyncQueue& async_queue();
  Reporter& reporter();

  // Whether this is a forked child's copy, which CheckProcess() refuses.
  bool forked() const;
  void CheckProcess() const;

  // Starts a call's clock.
  Waiter NewWaiter() const { return {options_.timeout, options_.check_interrupt}; }

  // There are as many sessions as there have ever been calls at once.
  std::unique_ptr<Session> TakeSession();
  void ReturnSession(std::unique_ptr<Session> session);

  // The turn of the Initialization that the calling thread is inside, or null.
  std::shared_ptr<Turn> current_turn();
  void set_turn(std::thread::id thread, std::shared_ptr<Turn> turn);
  // The thread that is inside the SoleAction of that job, or none.
  std::thread::id actor(const std::string& job);
  void set_actor(const std::string& job, std::thread::id thread);

 private:
  ClientCore(const ClientSetup& setup, ClientOptions options, Waiter& waiter);

  const pid_t process_;
  const ClientOptions options_;
  const Credentials credentials_;
  const std::unique_ptr<Membership> membership_;
  const std::unique_ptr<Cluster> cluster_;
  Ledger ledger_;
  RoundBook rounds_;
  Reporter reporter_{membership_.get()};

  std::mutex mutex_;
  std::map<std::thread::id, std::shared_ptr<Turn>> turns_;
  std::map<std::string, std::thread::id> actors_;
  std::vector<std::unique_ptr<Session>> idle_sessions_;
  AsyncQueue async_queue_;
};

}  // namespace gradwell
