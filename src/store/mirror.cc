#include "store/mirror.h"

#include <algorithm>

#include "base/fail.h"

namespace gradwell {

void Mirror::Update(Waiter& waiter) {
  while (!(watch_ ? Follow(waiter) : Relist(waiter))) {
  }
}

// Returns whether the copy is current. If every process listed everything each time, the store's
// load would grow with the square of the cluster's size.
bool Mirror::Confirm(Waiter& waiter) {
  if (listed_revision_ == Revision::kNone) return false;
  const Listing newer = store_->ListNewer(prefix_, listed_revision_, waiter);
  const auto is_held = [this](const Entry& entry) {
    const auto found = entries_.find(entry.key);
    return found != entries_.end() && found->second == entry;
  };
  if (newer.revision < revision_ || newer.key_count != entries_.size() ||
      !std::all_of(newer.entries.begin(), newer.entries.end(), is_held))
    return false;
  revision_ = newer.revision;
  return true;
}

bool Mirror::Relist(Waiter& waiter) {
  bool changed = false;
  if (!Confirm(waiter)) {
    Listing listing = store_->List(prefix_, waiter);
    std::map<std::string, Entry> listed;
    for (Entry& entry : listing.entries) listed.emplace(entry.key, std::move(entry));
    changed = revision_ == Revision::kNone || listed != entries_;
    entries_ = std::move(listed);
    revision_ = listing.revision;
  }
  listed_revision_ = revision_;
  listed_at_ = Clock::now();
  watch_ = store_->WatchFrom(prefix_, After(revision_));
  return changed;
}

bool Mirror::Follow(Waiter& waiter) {
  const Waiter::Subject subject = [this] {
    return "a change to " + Quoted(prefix_) + " in the store";
  };
  std::optional<std::vector<Event>> events;
  if (const Seconds left = relist_interval_ - Since(listed_at_); left > Seconds(0)) {
    try {
      Waiter until_relist = waiter.Attempt(left);
      events = watch_->Next(until_relist);
    } catch (const Timeout&) {
      if (waiter.expired()) waiter.CheckIn(subject);
    }
  }
  if (!events) {
    watch_.reset();
    return false;
  }
  for (Event& event : *events) {
    revision_ = event.entry.modified;
    entries_.erase(event.entry.key);
    if (!event.deleted) entries_.emplace(event.entry.key, std::move(event.entry));
  }
  return true;
}

}  // namespace gradwell
