#include "master/master.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/log.h"
#include "master/placement_keeper.h"
#include "master/queue_server.h"
#include "membership/keys.h"

namespace gradwell {
namespace {

// One period of leadership. Every write is conditional on it.
class Leader {
 public:
  Leader(Membership& membership, Claim claim, const std::function<void()>& check_interrupt)
      : membership_(&membership), claim_(std::move(claim)), check_interrupt_(&check_interrupt) {}

  // Returns when another master has taken over.
  void Run(Listener& listener, const MasterOptions& options) {
    if (!SettleSettings(options)) return;
    const Worker keeper(
        [&](const StopSignal& stop) { KeepPlacement(*membership_, claim_, options.placer, stop); });
    QueueServer server(listener, membership_->self().id, LoadQueues(), options.queue);
    Log(LogLevel::kInfo, "leading {} from {}", membership_->address(), membership_->self().address);
    const Clock::time_point start = Clock::now();
    Clock::time_point last_write = start;
    while (!claim_.superseded()) {
      (*check_interrupt_)();
      // Often at first, so that a short run shows its progress. Later seldom, because etcd keeps
      // every version. What is not written is only looked at again by the next master.
      const Seconds interval = std::clamp(Since(start) / 100, Seconds(0.1), Seconds(2));
      if (!server.AwaitUrgentNews(Waiter::kCheckInterval) && Since(last_write) < interval) continue;
      for (const DatasetStatus& dataset : server.News()) {
        if (!Write(keys::kQueues + dataset.name, Encode(dataset.queue))) return;
        server.Stored(dataset);
      }
      last_write = Clock::now();
    }
  }

 private:
  Waiter NewWaiter() const { return {std::nullopt, *check_interrupt_}; }

  bool SettleSettings(const MasterOptions& options) {
    Waiter waiter = NewWaiter();
    const std::optional<Entry> entry = membership_->store().Get(keys::kSettings, waiter);
    if (!entry) return Write(keys::kSettings, Encode(options.ToSettings()));
    const auto stored = Decode<Settings>(*entry);
    if (options.servers.value_or(stored.servers) != stored.servers ||
        options.shards.value_or(stored.shards) != stored.shards ||
        options.replicas.value_or(stored.replicas) != stored.replicas) {
      Log(LogLevel::kWarning,
          "the cluster exists with --servers {} --shards {} --replicas {}; keeping those",
          stored.servers, stored.shards, stored.replicas);
    }
    return true;
  }

  std::vector<DatasetStatus> LoadQueues() {
    Waiter waiter = NewWaiter();
    std::vector<DatasetStatus> queues;
    for (const Entry& entry : membership_->store().List(keys::kQueues, waiter).entries) {
      queues.push_back({entry.key.substr(std::strlen(keys::kQueues)), Decode<QueueRecord>(entry)});
      revisions_[entry.key] = entry.modified;
    }
    return queues;
  }

  // Returns false if this is no longer the master. The key's own guard keeps a write that was lost
  // on its way from landing after a later one.
  bool Write(const std::string& key, const std::string& value) {
    const Transaction write = {.guards = {claim_.guard(), {key, revisions_[key]}},
                               .puts = {{key, value}}};
    for (Waiter waiter = NewWaiter();; waiter.Silent().Pause(Seconds(1), {})) {
      try {
        const CommitResult result = CommitAndConfirm(membership_->store(), write, waiter);
        revisions_[key] = result.revision;
        return result.outcome == CommitResult::Outcome::kApplied;
      } catch (const Error& error) {
        // As when etcd is full. Trainers go on meanwhile.
        Log(LogLevel::kWarning, "cannot write {}: {}", Quoted(key), error.what());
      }
      if (claim_.superseded()) return false;
    }
  }

  Membership* membership_;
  Claim claim_;
  const std::function<void()>* check_interrupt_;
  std::map<std::string, Revision> revisions_;
};

}  // namespace

Settings MasterOptions::ToSettings() const {
  Settings settings;
  settings.servers = servers.value_or(settings.servers);
  settings.shards = shards.value_or(settings.shards);
  settings.replicas = replicas.value_or(settings.replicas);
  if (replicas > settings.servers)
    Fail("--replicas {0} needs at least {0} servers", settings.replicas);
  settings.lease_seconds = static_cast<uint32_t>(lease.value_or(kDefaultLease).count());
  if (settings.servers > settings.shards) {
    Fail("{} servers cannot share {} shards (pass a larger --shards)", settings.servers,
         settings.shards);
  }
  return settings;
}

void RunMaster(Membership& membership, Listener& listener, const MasterOptions& options,
               const std::function<void()>& check_interrupt) {
  const Waiter::Subject subject = [&] {
    const std::optional<Member> active = membership.roster()->master();
    return active ? fmt::format("the master at {} to go; standing by", active->address)
                  : "a lease to pass, in case the last master is alive";
  };
  membership.KeepTrying(check_interrupt, [&] {
    Waiter waiter = Waiter(std::nullopt, check_interrupt).Outspoken();
    Leader(membership, membership.AwaitClaim(keys::kMasterSeat, waiter, subject), check_interrupt)
        .Run(listener, options);
    Log(LogLevel::kWarning, "another master has taken over");
  });
}

}  // namespace gradwell
