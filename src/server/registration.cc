#include "server/registration.h"

#include <stdexcept>
#include "base/deadline_file_system.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "checkpoint/directory.h"
#include "membership/key_backup.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// How long a spare or a replacement gets to appear, when no other server could take the shards.
constexpr Seconds kLongestAlone{2};
// The first servers back the cluster's keys up, in case the masters are lost together with etcd.
constexpr uint32_t kServersWithBackup = 3;

class Registration {
 public:
  Registration(Membership& membership, const std::function<void()>& check_interrupt)
      : membership_(&membership), check_interrupt_(&check_interrupt) {}

  void Step(Waiter& waiter) {
    const std::shared_ptr<const Roster> seen = membership_->roster();
    if (!seen->settings) throw Error("the cluster's settings are gone from the store");
    const uint32_t count = seen->settings->servers;
    if (index_claim_ && index_claim_->superseded()) {
      Log(LogLevel::kWarning, "another server has taken index {}", index_);
      index_claim_.reset();
    }
    if (index_claim_ && index_ >= count) StartLeaving(waiter);
    if (!index_claim_) TryToClaimIndex(*seen, waiter);
    if (index_claim_ || !HasShards(*seen)) {
      leaving_claim_.reset();
    } else {
      StartLeaving(waiter);
    }
    if (!index_claim_ || index_ >= kServersWithBackup) {
      backup_.reset();
    } else if (!backup_) {
      backup_ = membership_->cluster_store().StartBackup();
    }
    if (index_claim_) waiter = Waiter(std::nullopt, *check_interrupt_).Outspoken();
    membership_->AwaitChange(*seen, waiter, [count] {
      return fmt::format("one of the {} indexes to be free; this server is a spare", count);
    });
  }

  // A server that the master cannot reach gets no shards, and would keep its index from one that
  // could. What this throws is no Error, since only a new process can help.
  void CheckIsReached(Clock::time_point last_reached) {
    const std::shared_ptr<const Roster> roster = membership_->roster();
    const Revision master = roster->seat(keys::kMasterSeat).tenure;
    if (std::exchange(master_, master) != master || !roster->master() || !membership_->steady() ||
        !index_claim_ || HasShards(*roster) || Since(last_check_) > Seconds(1))
      idle_since_ = Clock::now();
    last_check_ = Clock::now();
    const Seconds lease(roster->settings.value_or(Settings()).lease_seconds);
    // With no launcher, nothing may start it again, so it gives the network longer to heal.
    const Seconds patience = lease * (membership_->self().launch.empty() ? 12 : 2);
    if (Since(idle_since_) < patience / 2 || Since(last_reached) < patience) return;
    throw std::runtime_error(
        fmt::format("the master has not reached this server at {} for {:g} s (is a firewall "
                    "dropping its packets, or --advertise wrong?)",
                    membership_->self().address, patience.count()));
  }

  // Before the process ends.
  void HandOver() {
    const std::shared_ptr<const Roster> first = membership_->roster();
    // With an index, it may be given shards at any moment.
    if (!first->used || (!index_claim_ && !HasShards(*first))) return;
    Log(LogLevel::kInfo, "handing over this server's shards; signal again to stop at once");
    Waiter waiter(kLongestHandover);
    StartLeaving(waiter);
    Clock::time_point last_company = Clock::now();
    const auto is_over = [&](const Roster& roster) {
      if (roster.CountServers() > 0) last_company = Clock::now();
      return HasLeft(roster) || Since(last_company) > kLongestAlone;
    };
    if (HasShards(
            *membership_->Await(is_over, waiter, [] { return "other servers to take them"; }))) {
      throw Error("no other server is left");
    }
  }

 private:
  bool HasShards(const Roster& roster) const {
    return roster.placement && roster.placement->Find(membership_->self().incarnation) != nullptr;
  }

  bool HasLeft(const Roster& roster) const {
    return roster.revision >= leaving_claim_.value().tenure() && !HasShards(roster);
  }

  void TryToClaimIndex(const Roster& seen, Waiter& waiter) {
    const uint32_t count = seen.settings.value().servers;
    for (index_ = 0; index_ < count; ++index_) {
      std::optional<Claim> claim = membership_->TryClaim(keys::ServerSeat(index_), seen, waiter);
      if (!claim) continue;
      index_claim_.emplace(std::move(*claim));
      Log(LogLevel::kInfo, "serving as server {} of {} in {}, at {}", index_, count,
          membership_->address(), membership_->self().address);
      return;
    }
  }

  // The index is freed at once, so that a spare can take it and then the shards. Meanwhile another
  // seat tells the master that this server is alive.
  void StartLeaving(Waiter& waiter) {
    if (!leaving_claim_) {
      const std::string seat = keys::LeavingSeat(membership_->self().id);
      leaving_claim_.emplace(membership_->AwaitClaim(seat, waiter, [] { return "the store"; }));
    }
    index_claim_.reset();
  }

  Membership* membership_;
  const std::function<void()>* check_interrupt_;
  uint32_t index_ = 0;
  std::optional<Claim> index_claim_;
  std::optional<Claim> leaving_claim_;
  std::unique_ptr<KeyBackup> backup_;
  Revision master_ = Revision::kNone;  // Its tenure.
  Clock::time_point idle_since_;       // With an index and no shards, under that master.
  Clock::time_point last_check_;
};

// A cluster does not start, or restore, on a server that could not checkpoint. One that is training
// has more need of the server, and its checkpoints then fail with the reason.
void AwaitCheckpointDirectory(const Membership& membership, Waiter& waiter) {
  const Seconds lease(membership.AwaitSettings(waiter).lease_seconds);
  DeadlineFileSystem files(FileSystem::Local(), {"this server", DiskDeadline(lease),
                                                 [&] { waiter.Silent().CheckIn({}); }});
  for (Waiter outspoken = waiter.Outspoken();;) {
    const CheckpointSettings settings = membership.AwaitSettings(waiter).checkpoints;
    if (settings.directory.empty()) return;
    std::string trouble = "the file that the master made in it is not there";
    try {
      if (CheckpointDirectory(files, settings.directory).IsClaimedBy(settings.owner)) return;
    } catch (const Error& error) {
      trouble = error.what();
    }
    const Waiter::Subject subject = [&] {
      return fmt::format(
          "the checkpoint directory {}: {} (it must be on a file system that the masters and all "
          "servers share)",
          settings.directory, trouble);
    };
    const std::shared_ptr<const Roster> roster = membership.roster();
    if (roster->placement && !roster->IsRestoring())
      return Log(LogLevel::kError, "serving without {}", subject());
    membership.AwaitChange(*roster, outspoken, subject);
  }
}

void PassPlacementsOn(const Membership& membership, Server& server, const StopSignal& stop) {
  std::shared_ptr<const Placement> passed;
  const auto pass_on = [&](const Roster& roster) {
    if (roster.placement && roster.placement != passed) server.Follow(passed = roster.placement);
    return false;
  };
  try {
    Waiter waiter = Waiter(std::nullopt, stop).Silent();
    membership.Await(pass_on, waiter, {});
  } catch (const StoreWiped&) {
    return;  // The main thread reports it.
  }
}

}  // namespace

std::string WhyNotServing(const Membership& membership) {
  if (std::string trouble = membership.WhyNotInContact(); !trouble.empty()) return trouble;
  const std::shared_ptr<const Roster> roster = membership.roster();
  const Member& self = membership.self();
  if (!roster->settings) return "no master has started";
  if (roster->seat(keys::LeavingSeat(self.id)).holder) return "it is handing its shards over";
  if (!roster->IndexOf(self.incarnation))
    return roster->CountServers() == roster->settings->servers ? "" : "it has no index yet";
  if (roster->IsRestoring()) return "a checkpoint is being restored";
  if (!roster->placement || roster->placement->Find(self.incarnation) == nullptr)
    return "it has no shards yet";
  for (const Chain& chain : roster->placement->chains) {
    if (chain.joiner && chain.joiner->server == self.incarnation) return "it is copying shards";
  }
  return {};
}

void RunRegisteredServer(Membership& membership, Listener& listener, ServerOptions options,
                         const std::function<void()>& check_interrupt) {
  Waiter waiter(std::nullopt, check_interrupt);
  const Settings settings = membership.AwaitSettings(waiter);
  AwaitCheckpointDirectory(membership, waiter);
  options.shard_count = settings.shards;
  options.credentials = membership.credentials();
  options.registered = {membership.self().incarnation, Seconds(settings.lease_seconds),
                        [&] { return membership.leased_until(); }};
  Server server(listener, options);
  const Worker follower(
      [&](const StopSignal& stop) { PassPlacementsOn(membership, server, stop); });
  Registration registration(membership, check_interrupt);
  try {
    waiter = waiter.Outspoken();
    membership.KeepTrying(check_interrupt, [&] {
      check_interrupt();
      registration.Step(waiter);
      registration.CheckIsReached(server.last_reached());
    });
  } catch (const Interrupted&) {
    try {
      registration.HandOver();
    } catch (const Error& error) {
      Log(LogLevel::kInfo, "stopping with shards still here: {}", error.what());
    }
    throw;
  }
}

}  // namespace gradwell
