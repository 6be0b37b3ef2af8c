#include "membership/lease_thread.h"

#include <cstring>
#include <utility>

#include "base/log.h"
#include "base/random.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// For the last words of a process that is on its way out.
constexpr Seconds kParting{1};

}  // namespace

LeaseThread::LeaseThread(const ClusterStore& store, const RosterWatch& roster, Member self,
                         std::optional<std::chrono::seconds> lease, Waiter& waiter)
    : store_(&store), roster_(&roster), keeper_(std::move(self), lease, store.restores()) {
  Renew(waiter);
  worker_.emplace([this](const StopSignal& stop) { Keep(stop); });
}

void LeaseThread::End() {
  if (!worker_) return;
  worker_.reset();
  if (store_->wiped() || !in_contact()) return;
  try {
    Waiter waiter = Waiter(kParting).Silent();
    store_->keys().RevokeLease(keeper_.lease(), waiter);
  } catch (const std::exception& error) {
    Log(LogLevel::kDebug, "leaving the lease to run out: {}", error.what());
  }
}

StoreHistory LeaseThread::history() const {
  StoreHistory history = {store_->restores()};
  if (const std::optional<WriteRefusal> refusal = store_->last_refusal())
    history.last_refusal = refusal->time;
  return history;
}

bool LeaseThread::in_contact() const {
  const std::lock_guard lock(mutex_);
  return keeper_.InContact(Clock::now());
}

bool LeaseThread::IsSteady() const {
  const StoreHistory known = history();
  const std::lock_guard lock(mutex_);
  return keeper_.IsSteady(known, Clock::now());
}

Clock::time_point LeaseThread::leased_until() const {
  const std::shared_ptr<const Roster> roster = roster_->latest();
  const std::lock_guard lock(mutex_);
  return keeper_.LeasedUntil(*roster);
}

std::optional<Revision> LeaseThread::TryClaim(const std::string& seat, const Seat& seen,
                                              Waiter& waiter) {
  const StoreHistory known = history();
  std::unique_lock lock(mutex_);
  auto bid = keeper_.BidFor(seat, seen, UniqueNumber(), known, Clock::now());
  if (!bid) return std::nullopt;
  lock.unlock();
  CommitResult result;
  try {
    result = CommitAndConfirm(store_->keys(), bid->commit, waiter);
  } catch (...) {
    lock.lock();
    keeper_.NoteDoubt();
    throw;
  }
  lock.lock();
  return keeper_.OnResult(*bid, result);
}

void LeaseThread::Release(const std::string& seat, Revision tenure) noexcept {
  std::unique_lock lock(mutex_);
  keeper_.Forget(tenure);
  lock.unlock();
  try {
    Waiter waiter = Waiter(kParting).Silent();
    if (!store_->wiped() && in_contact() &&
        !IsUnknown(store_->keys().Commit(Vacate(seat, tenure), waiter))) {
      return;
    }
  } catch (const std::exception& error) {
    Log(LogLevel::kDebug, "cannot give up {} yet: {}", seat, error.what());
  }
  lock.lock();
  keeper_.NoteDoubt();
}

// Only this thread changes the time of the next renewal, so it reads that without the lock.
void LeaseThread::Keep(const StopSignal& stop) {
  while (!store_->wiped()) {
    Waiter(std::nullopt, stop).Silent().Pause(-Since(keeper_.next_renewal()), {});
    try {
      Waiter waiter = Waiter(std::nullopt, stop).Outspoken();
      Renew(waiter);
    } catch (const StoreWiped&) {
      return;  // Whoever looks at the roster reports it.
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "cannot renew this process's lease: {}", error.what());
      const std::lock_guard lock(mutex_);
      keeper_.OnError(Clock::now());
    }
  }
}

void LeaseThread::Renew(Waiter& waiter) {
  std::unique_lock lock(mutex_);
  while (const auto request = keeper_.Next(*roster_->latest(), Clock::now())) {
    lock.unlock();
    const StoreReply reply = Perform(store_->keys(), *request, waiter);
    if (std::holds_alternative<Renewal>(reply)) store_->Check(waiter);
    const StoreHistory known = history();
    lock.lock();
    keeper_.OnReply(reply, *roster_->latest(), known, Clock::now());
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
