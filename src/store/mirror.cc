#include "store/mirror.h"

#include "base/fail.h"

namespace gradwell {

void Mirror::Update(Waiter& waiter) {
  while (!(watch_ ? Follow(waiter) : Relist(waiter))) {
  }
}

bool Mirror::Relist(Waiter& waiter) {
  Listing listing = store_->List(prefix_, waiter);
  std::map<std::string, Entry> listed;
  for (Entry& entry : listing.entries) listed.emplace(entry.key, std::move(entry));
  const bool changed = revision_ == Revision::kNone || listed != entries_;
  entries_ = std::move(listed);
  revision_ = listing.revision;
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
