#include "membership/roster.h"

#include <cstring>

#include "base/fail.h"
#include "base/log.h"
#include "membership/keys.h"

namespace gradwell {

Roster Roster::From(const std::map<std::string, Entry>& entries, Revision revision) {
  Roster roster = {revision};
  for (const auto& [key, entry] : entries) {
    if (key == keys::kSettings) {
      roster.settings = Decode<Settings>(entry);
    } else if (key == keys::kHolders) {
      roster.holders = Decode<Holders>(entry);
    } else if (key.starts_with(keys::kSeats)) {
      roster.seats[key.substr(std::strlen(keys::kSeats))].holder = Decode<Member>(entry);
    } else if (key.starts_with(keys::kTenures)) {
      roster.seats[key.substr(std::strlen(keys::kTenures))].tenure = entry.modified;
    }
  }
  return roster;
}

const Seat& Roster::seat(const std::string& name) const {
  static const Seat never_held;
  const auto found = seats.find(name);
  return found == seats.end() ? never_held : found->second;
}

const std::optional<Member>& Roster::master() const { return seat(keys::kMasterSeat).holder; }

const std::optional<Member>& Roster::server(uint32_t index) const {
  return seat(keys::ServerSeat(index)).holder;
}

bool Roster::IsLost(uint32_t index) const {
  const std::optional<Member>& now = server(index);
  return now && index < holders.size() && now->incarnation != holders[index];
}

RosterWatch::RosterWatch(Store& store, Waiter& waiter) : mirror_(store, keys::kRoster) {
  Update(waiter);
  worker_.emplace([this](const StopSignal& stop) { Follow(stop); });
}

std::shared_ptr<const Roster> RosterWatch::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

void RosterWatch::WaitPast(const Roster& seen, Seconds longest) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, longest, [&] { return latest_.get() != &seen; });
}

void RosterWatch::Update(Waiter& waiter) {
  mirror_.Update(waiter);
  auto roster = std::make_shared<const Roster>(Roster::From(mirror_.entries(), mirror_.revision()));
  const std::lock_guard lock(mutex_);
  latest_ = std::move(roster);
  changed_.notify_all();
}

void RosterWatch::Follow(const StopSignal& stop) {
  for (;;) {
    Waiter waiter = Waiter(std::nullopt, stop).Silent();
    try {
      Update(waiter);
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "cannot follow the cluster's members: {}", error.what());
      waiter.Pause(Seconds(1), {});
    }
  }
}

}  // namespace gradwell
