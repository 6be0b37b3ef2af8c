#include "membership/presence.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/log.h"
#include "base/random.h"
#include "records/keys.h"

namespace gradwell {
namespace {

using Outcome = CommitResult::Outcome;

// Any outage that can end a lease is then longer than the gap that counts as losing contact.
constexpr double kRenewalsPerLease = 4;
constexpr double kContactGapsPerLease = 2;

// For the last words of a process that is on its way out.
constexpr Seconds kParting{1};

Transaction Vacate(const std::string& seat, Revision tenure) {
  return {.guards = {{keys::kTenures + seat, tenure}},
          .deletes = {KeyRange::Only(keys::kTenures + seat), KeyRange::Only(keys::kSeats + seat)}};
}

}  // namespace

Presence::Presence(const ClusterStore& store, const RosterWatch& roster, Member self,
                   std::optional<std::chrono::seconds> lease, Waiter& waiter)
    : store_(&store),
      roster_(&roster),
      self_(std::move(self)),
      chosen_ttl_(lease),
      restores_(store.restores()) {
  const Clock::time_point asked = Clock::now();
  TakeNewLease(waiter);
  last_contact_ = contact_since_ = Clock::now();
  leased_until_ = asked + lease_.ttl;
  worker_.emplace([this](const StopSignal& stop) { Keep(stop); });
}

Presence::~Presence() {
  worker_.reset();
  if (store_->wiped() || !in_contact()) return;
  try {
    Waiter waiter = Waiter(kParting).Silent();
    store_->keys().RevokeLease(lease_.id, waiter);
  } catch (const std::exception& error) {
    Log(LogLevel::kDebug, "leaving the lease to run out: {}", error.what());
  }
}

Lease Presence::lease() const {
  const std::lock_guard lock(mutex_);
  return lease_;
}

bool Presence::in_contact() const {
  const std::lock_guard lock(mutex_);
  return Since(last_contact_) < lease_.ttl / kContactGapsPerLease;
}

bool Presence::IsSteady() const {
  if (!in_contact()) return false;
  const std::optional<WriteRefusal> refusal = store_->last_refusal();
  const uint32_t restores = store_->restores();
  const std::lock_guard lock(mutex_);
  return Since(contact_since_) >= lease_.ttl && restores == restores_ &&
         (!refusal || Since(refusal->time) >= lease_.ttl);
}

Clock::time_point Presence::leased_until() const {
  const std::shared_ptr<const Roster> roster = roster_->latest();
  const std::lock_guard lock(mutex_);
  const auto is_own = [this](const auto& seat) { return seat.second.lease == lease_.id; };
  return std::any_of(roster->seats.begin(), roster->seats.end(), is_own) ? leased_until_
                                                                         : Clock::time_point();
}

void Presence::NoteContact(Clock::time_point asked, uint32_t restores) {
  const bool unbroken = in_contact();
  const std::lock_guard lock(mutex_);
  last_contact_ = Clock::now();
  if (std::exchange(restores_, restores) != restores || !unbroken) contact_since_ = last_contact_;
  leased_until_ = asked + lease_.ttl;
}

std::chrono::seconds Presence::WantedTtl() const {
  const Settings settings = roster_->latest()->settings.value_or(Settings());
  return chosen_ttl_.value_or(std::chrono::seconds(settings.lease_seconds));
}

std::optional<Revision> Presence::TryClaim(const std::string& seat, const Seat& seen,
                                           Waiter& waiter) {
  if (seen.holder || (seen.tenure != Revision::kNone && !IsSteady())) return std::nullopt;
  Held held = {seat, lease().id};
  Member claimant = self_;
  claimant.id = UniqueNumber();  // Tells this claim from any other, if its answer is lost.
  const Transaction claim = {
      .guards = {{keys::kTenures + seat, seen.tenure}, {keys::kSeats + seat}},
      .puts = {{keys::kTenures + seat, Encode(claimant)},
               {keys::kSeats + seat, Encode(self_), held.written_under}}};
  CommitResult result;
  try {
    result = CommitAndConfirm(store_->keys(), claim, waiter);
  } catch (...) {
    lease_in_doubt_ = true;
    throw;
  }
  if (result.outcome != Outcome::kApplied) return std::nullopt;
  const std::lock_guard lock(mutex_);
  held_.emplace(result.revision, std::move(held));
  return result.revision;
}

void Presence::Release(const std::string& seat, Revision tenure) noexcept {
  try {
    {
      const std::lock_guard lock(mutex_);
      held_.erase(tenure);
    }
    Waiter waiter = Waiter(kParting).Silent();
    if (!store_->wiped() && in_contact() &&
        store_->keys().Commit(Vacate(seat, tenure), waiter).outcome != Outcome::kUnknown) {
      return;
    }
  } catch (const std::exception& error) {
    Log(LogLevel::kDebug, "cannot give up {} yet: {}", seat, error.what());
  }
  lease_in_doubt_ = true;
}

void Presence::Keep(const StopSignal& stop) {
  while (!store_->wiped()) {
    Waiter(std::nullopt, stop).Silent().Pause(lease().ttl / kRenewalsPerLease, {});
    try {
      Waiter waiter = Waiter(std::nullopt, stop).Outspoken();
      Refresh(waiter);
    } catch (const StoreWiped&) {
      return;  // Whoever looks at the roster reports it.
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "cannot renew this process's lease: {}", error.what());
    }
  }
}

void Presence::Refresh(Waiter& waiter) {
  const Clock::time_point asked = Clock::now();
  const LeaseId old = lease().id;
  const bool alive = store_->keys().RenewLease(old, waiter);
  store_->Check(waiter);
  const uint32_t restores = store_->restores();
  if (!alive) Log(LogLevel::kInfo, "this process's lease ran out; registering again");
  // Keys that have a lease are not written back after a restore, though the lease may live on.
  const bool replace = lease_in_doubt_.exchange(false) || !alive || WantedTtl() != asked_ttl_ ||
                       restores != restores_;
  if (replace) TakeNewLease(waiter);
  RewriteSeats(waiter);
  if (replace) store_->keys().RevokeLease(old, waiter);
  NoteContact(asked, restores);
}

void Presence::TakeNewLease(Waiter& waiter) {
  asked_ttl_ = WantedTtl();
  const std::string key =
      self_.role == roles::kAgent ? keys::Agent(self_.id) : keys::Member(self_.id);
  Lease granted;
  do {
    granted = store_->keys().GrantLease(asked_ttl_, waiter);
  } while (store_->keys().Commit({.puts = {{key, Encode(self_), granted.id}}}, waiter).outcome !=
           Outcome::kApplied);
  const std::lock_guard lock(mutex_);
  lease_ = granted;
}

void Presence::RewriteSeats(Waiter& waiter) {
  std::unique_lock lock(mutex_);
  const std::map<Revision, Held> seats = held_;
  const LeaseId lease = lease_.id;
  lock.unlock();
  const std::shared_ptr<const Roster> roster = roster_->latest();
  for (const auto& [tenure, held] : seats) {
    const Seat& seen = roster->seat(held.seat);
    if (held.written_under == lease && (seen.holder || seen.tenure != tenure)) continue;
    const Transaction rewrite = {.guards = {{keys::kTenures + held.seat, tenure}},
                                 .puts = {{keys::kSeats + held.seat, Encode(self_), lease}}};
    CommitUntilAnswered(store_->keys(), rewrite, waiter);
    lock.lock();
    if (const auto still = held_.find(tenure); still != held_.end()) {
      still->second.written_under = lease;
    }
    lock.unlock();
  }
}

void ForgetMembers(Store& store, const std::function<bool(const Member&)>& has_ended,
                   Waiter& waiter) {
  for (const Entry& tenure : store.List(keys::kTenures, waiter).entries) {
    if (!has_ended(Decode<Member>(tenure))) continue;
    store.Commit(Vacate(tenure.key.substr(std::strlen(keys::kTenures)), tenure.modified), waiter);
  }
  for (const Entry& member : store.List(keys::kMembers, waiter).entries) {
    if (has_ended(Decode<Member>(member))) store.RevokeLease(member.lease, waiter);
  }
}

void ForgetLaunch(Store& store, const std::string& launch, Waiter& waiter) {
  ForgetMembers(
      store, [&](const Member& member) { return member.launch == launch; }, waiter);
}

}  // namespace gradwell
