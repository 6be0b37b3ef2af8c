#include "server/registration.h"

#include <stdexcept>
#include "base/disk_jobs.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "checkpoint/directory.h"
#include "membership/key_backup.h"
#include "membership/server_seats.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// The first servers back the cluster's keys up, in case the masters are lost together with etcd.
constexpr uint32_t kServersWithBackup = 3;

// Carries out what ServerSeats decides.
class Registration {
 public:
  Registration(Membership& membership, const std::function<void()>& check_interrupt)
      : membership_(&membership), check_interrupt_(&check_interrupt), seats_(membership.self()) {}

  void Step(Waiter& waiter) {
    const std::shared_ptr<const Roster> seen = membership_->roster();
    SettleSeats(*seen, waiter);
    if (seats_.index().value_or(kServersWithBackup) >= kServersWithBackup) {
      backup_.reset();
    } else if (!backup_) {
      backup_ = membership_->cluster_store().StartBackup();
    }
    if (seats_.index()) waiter = Waiter(std::nullopt, *check_interrupt_).Outspoken();
    membership_->AwaitChange(*seen, waiter, [count = seen->settings.value().servers] {
      return fmt::format("one of the {} indexes to be free; this server is a spare", count);
    });
  }

  // A server that the master cannot reach gets no shards, and would keep its index from one that
  // could. What this throws is no Error, since only a new process can help.
  void CheckIsReached(Clock::time_point last_reached) {
    const std::shared_ptr<const Roster> roster = membership_->roster();
    const Revision master = roster->seat(keys::kMasterSeat).tenure;
    if (std::exchange(master_, master) != master || !roster->master() || !membership_->steady() ||
        !seats_.index() || roster->HasShards(membership_->self().incarnation) ||
        Since(last_check_) > Seconds(1))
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
    if (!seats_.BeginHandover(*membership_->roster(), Clock::now())) return;
    Log(LogLevel::kInfo, "handing over this server's shards; signal again to stop at once");
    for (Waiter waiter(kLongestHandover);;) {
      const std::shared_ptr<const Roster> seen = membership_->roster();
      SettleSeats(*seen, waiter);
      const ServerSeats::Handover handover = seats_.CheckHandover(*seen, Clock::now());
      if (handover == ServerSeats::Handover::kDone) return;
      if (handover == ServerSeats::Handover::kNoServerLeft) throw Error("no other server is left");
      membership_->AwaitChange(*seen, waiter, [] { return "other servers to take them"; });
    }
  }

 private:
  void SettleSeats(const Roster& seen, Waiter& waiter) {
    if (!seen.settings) throw Error("the cluster's settings are gone from the store");
    for (;;) {
      const ServerSeats::Action action = seats_.Next(seen);
      if (const auto* claim = std::get_if<ServerSeats::Claim>(&action)) {
        TryClaim(claim->seat, seen, waiter);
      } else if (const auto* release = std::get_if<ServerSeats::Release>(&action)) {
        claims_.erase(release->seat);
      } else {
        return;
      }
    }
  }

  void TryClaim(const std::string& seat, const Roster& seen, Waiter& waiter) {
    std::optional<Claim> claim = membership_->TryClaim(seat, seen, waiter);
    if (!claim) return;
    const bool had_index = seats_.index().has_value();
    seats_.OnClaimed(claim->tenure());
    claims_.emplace(seat, std::move(*claim));
    if (const std::optional<uint32_t> index = seats_.index(); index && !had_index) {
      Log(LogLevel::kInfo, "serving as server {} of {} in {}, at {}", *index,
          seen.settings.value().servers, membership_->address(), membership_->self().address);
    }
  }

  Membership* membership_;
  const std::function<void()>* check_interrupt_;
  ServerSeats seats_;
  std::map<std::string, Claim> claims_;
  std::unique_ptr<KeyBackup> backup_;
  Revision master_ = Revision::kNone;  // Its tenure.
  Clock::time_point idle_since_;       // With an index and no shards, under that master.
  Clock::time_point last_check_;
};

// A cluster does not start, or restore, on a server that could not checkpoint. One that is training
// has more need of the server, and its checkpoints then fail with the reason.
void AwaitCheckpointDirectory(const Membership& membership, Waiter& waiter) {
  const Seconds lease(membership.AwaitSettings(waiter).lease_seconds);
  const DiskJobs disk("this server");
  for (Waiter outspoken = waiter.Outspoken();;) {
    const CheckpointSettings settings = membership.AwaitSettings(waiter).checkpoints;
    if (settings.directory.empty()) return;
    std::string trouble;
    try {
      const auto look = [settings](FileSystem& files) {
        if (!CheckpointDirectory(files, settings.directory).IsClaimedBy(settings.owner))
          throw Error("the file that the master made in it is not there");
      };
      return disk.Run(DiskJobs::Access::kRead, DiskDeadline(lease), look,
                      [&] { waiter.Silent().CheckIn({}); });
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
  if (!roster->HasShards(self.incarnation)) return "it has no shards yet";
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
  options.registered = {membership.self().incarnation, [&] { return membership.leased_until(); }};
  options.chain.lease = Seconds(settings.lease_seconds);
  options.chain.failover = Seconds(settings.failover_seconds);
  options.chain.disk_deadline = DiskDeadline(options.chain.lease);
  Server server(listener, options);
  const auto pass_on = [&,
                        passed = std::shared_ptr<const Placement>()](const Roster& roster) mutable {
    if (roster.placement != passed) server.Follow(passed = roster.placement);
  };
  const std::shared_ptr<void> listening = membership.Listen(pass_on);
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
