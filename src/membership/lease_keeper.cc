#include "membership/lease_keeper.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// Any outage that can end a lease is then longer than the gap that counts as losing contact.
constexpr double kRenewalsPerLease = 4;
constexpr double kContactGapsPerLease = 2;

bool WasApplied(const CommitResult& result) {
  return result.outcome == CommitResult::Outcome::kApplied;
}

}  // namespace

Transaction Vacate(const std::string& seat, Revision tenure) {
  return {.guards = {{keys::kTenures + seat, tenure}},
          .deletes = {KeyRange::Only(keys::kTenures + seat), KeyRange::Only(keys::kSeats + seat)}};
}

std::optional<StoreRequest> LeaseKeeper::Next(const Roster& roster, Clock::time_point now) {
  if (std::holds_alternative<Idle>(state_)) {
    if (now < next_renewal_) return std::nullopt;
    began_ = now;
    old_lease_ = lease_.id;
    state_ = Renewing();
    if (lease_.id == LeaseId::kNone) state_ = Granting{WantedTtl(roster)};
  }
  if (const auto* granting = std::get_if<Granting>(&state_)) return GrantLease{granting->ttl};
  if (const auto* registering = std::get_if<Registering>(&state_)) {
    const std::string key =
        self_.role == roles::kAgent ? keys::Agent(self_.id) : keys::Member(self_.id);
    return Transaction{.puts = {{key, Encode(self_), registering->granted.id}}};
  }
  if (const auto* rewriting = std::get_if<Rewriting>(&state_)) {
    return Transaction{.guards = {{keys::kTenures + rewriting->seat, rewriting->tenure}},
                       .puts = {{keys::kSeats + rewriting->seat, Encode(self_), lease_.id}}};
  }
  if (std::holds_alternative<RevokingOld>(state_)) return RevokeLease{old_lease_};
  return RenewLease{lease_.id};
}

void LeaseKeeper::OnReply(const StoreReply& reply, const Roster& roster,
                          const StoreHistory& history, Clock::time_point now) {
  if (std::holds_alternative<Renewing>(state_)) {
    seen_restores_ = history.restores;
    OnRenewal(std::get<Renewal>(reply).is_alive, roster, now);
  } else if (const auto* granting = std::get_if<Granting>(&state_)) {
    state_ = Registering{granting->ttl, std::get<Lease>(reply)};
  } else if (const auto* registering = std::get_if<Registering>(&state_)) {
    // Under another lease, the entry would be moved back to this one by a late attempt.
    if (IsUnknown(reply)) return;
    if (!WasApplied(std::get<CommitResult>(reply))) {
      state_ = Granting{registering->ttl};
      return;
    }
    lease_ = registering->granted;
    asked_ttl_ = registering->ttl;
    RewriteAfter(Revision::kNone, roster, now);
  } else if (const auto* rewriting = std::get_if<Rewriting>(&state_)) {
    if (IsUnknown(reply)) return;
    if (const auto held = held_.find(rewriting->tenure); held != held_.end())
      held->second.written_under = lease_.id;
    RewriteAfter(rewriting->tenure, roster, now);
  } else {
    Finish(now);
  }
}

// Keys that have a lease are not written back after a restore, though the lease may live on.
void LeaseKeeper::OnRenewal(bool is_alive, const Roster& roster, Clock::time_point now) {
  if (!is_alive) Log(LogLevel::kInfo, "this process's lease ran out; registering again");
  if (std::exchange(is_in_doubt_, false) || !is_alive || WantedTtl(roster) != asked_ttl_ ||
      seen_restores_ != restores_) {
    state_ = Granting{WantedTtl(roster)};
  } else {
    RewriteAfter(Revision::kNone, roster, now);
  }
}

void LeaseKeeper::RewriteAfter(Revision tenure, const Roster& roster, Clock::time_point now) {
  for (auto next = held_.upper_bound(tenure); next != held_.end(); ++next) {
    const auto& [own_tenure, held] = *next;
    const Seat& seen = roster.seat(held.seat);
    if (held.written_under == lease_.id && (seen.holder || seen.tenure != own_tenure)) continue;
    state_ = Rewriting{own_tenure, held.seat};
    return;
  }
  if (old_lease_ == lease_.id || old_lease_ == LeaseId::kNone) return Finish(now);
  state_ = RevokingOld();
}

void LeaseKeeper::Finish(Clock::time_point now) {
  if (std::exchange(restores_, seen_restores_) != seen_restores_ || !InContact(now))
    contact_since_ = now;
  last_contact_ = now;
  leased_until_ = began_ + lease_.ttl;
  Rest(now);
}

// A move to a new lease may have been for a doubt, which then still stands.
void LeaseKeeper::OnError(Clock::time_point now) {
  is_in_doubt_ |=
      std::holds_alternative<Granting>(state_) || std::holds_alternative<Registering>(state_);
  Rest(now);
}

void LeaseKeeper::Rest(Clock::time_point now) {
  state_ = Idle();
  next_renewal_ = After(now, lease_.ttl / kRenewalsPerLease);
}

std::chrono::seconds LeaseKeeper::WantedTtl(const Roster& roster) const {
  return chosen_ttl_.value_or(roster.settings ? std::chrono::seconds(roster.settings->lease_seconds)
                                              : kDefaultLease);
}

std::optional<LeaseKeeper::Bid> LeaseKeeper::BidFor(const std::string& seat, const Seat& seen,
                                                    uint64_t nonce, const StoreHistory& history,
                                                    Clock::time_point now) const {
  if (seen.holder || (seen.tenure != Revision::kNone && !IsSteady(history, now)))
    return std::nullopt;
  Member claimant = self_;
  claimant.id = nonce;
  Transaction claim = {.guards = {{keys::kTenures + seat, seen.tenure}, {keys::kSeats + seat}},
                       .puts = {{keys::kTenures + seat, Encode(claimant)},
                                {keys::kSeats + seat, Encode(self_), lease_.id}}};
  return Bid{seat, lease_.id, ConfirmedCommit(std::move(claim))};
}

// Giving a seat up makes a bid's guards hold again. A lost attempt that arrived after that would
// take the seat for a process that does not know of it, unless its lease has ended.
std::optional<Revision> LeaseKeeper::OnResult(const Bid& bid, const CommitResult& result) {
  is_in_doubt_ |= bid.commit.has_lost_answer();
  if (!WasApplied(result)) return std::nullopt;
  held_.emplace(result.revision, Held{bid.seat, bid.lease});
  return result.revision;
}

bool LeaseKeeper::InContact(Clock::time_point now) const {
  return last_contact_ && now - *last_contact_ < lease_.ttl / kContactGapsPerLease;
}

bool LeaseKeeper::IsSteady(const StoreHistory& history, Clock::time_point now) const {
  return InContact(now) && now - contact_since_ >= lease_.ttl && history.restores == restores_ &&
         (!history.last_refusal || now - *history.last_refusal >= lease_.ttl);
}

Clock::time_point LeaseKeeper::LeasedUntil(const Roster& roster) const {
  const auto is_own = [this](const auto& seat) { return seat.second.lease == lease_.id; };
  return std::ranges::any_of(roster.seats, is_own) ? leased_until_ : Clock::time_point();
}

}  // namespace gradwell
