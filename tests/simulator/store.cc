#include "simulator/store.h"

#include "records/keys.h"
#include "simulator/world.h"

namespace gradwell::sim {

void SharedStore::AdvanceTo(Tick tick, Clock::time_point now, bool is_up) {
  now_ = tick;
  memory_.AdvanceTo(now);
  NoteChanges();
  for (auto each = delayed_.begin(); is_up && each != delayed_.end();) {
    if (each->first > tick) {
      ++each;
      continue;
    }
    Perform(each->second);
    each = delayed_.erase(each);
  }
}

StoreReply SharedStore::Send(const StoreRequest& request) {
  const auto* transaction = std::get_if<Transaction>(&request);
  if (transaction == nullptr || random_->Below(12) != 0) return Perform(request);
  ++unknown_outcomes_;
  const uint64_t fate = random_->Below(3);
  if (fate == 0) Perform(request);
  if (fate == 1) delayed_.emplace_back(now_ + random_->Below(longest_delay_), *transaction);
  return CommitResult();
}

StoreReply SharedStore::Perform(const StoreRequest& request) {
  StoreReply reply = gradwell::Perform(memory_, request);
  NoteChanges();
  return reply;
}

Revision SharedStore::ModifiedAt(const std::string& key) {
  return std::get<std::optional<Entry>>(Perform(GetKey{key})).value_or(Entry()).modified;
}

const Placement& SharedStore::placement() const {
  static const Placement unplaced;
  return roster_->placement ? *roster_->placement : unplaced;
}

std::vector<Host> SharedStore::ServingHosts() const {
  std::vector<Host> hosts;
  for (uint32_t index = 0; index < desired_servers(); ++index) {
    if (const std::optional<Member>& server = roster_->server(index))
      hosts.push_back(HostOf(server->incarnation));
  }
  return hosts;
}

// All processes share each roster, so that it is decoded only once.
void SharedStore::NoteChanges() {
  if (noted_ == memory_.revision()) return;
  std::vector<Event> events = memory_.EventsFrom(After(noted_), KeyRange::Under("")).value();
  noted_ = memory_.revision();
  bool has_changed = false;
  for (Event& event : events) {
    const std::string key = event.entry.key;
    if (key == kQueueKey) queue_ = Decode<QueueRecord>(event.entry);
    if (!key.starts_with(keys::kRoster)) continue;
    has_changed = true;
    roster_entries_.erase(key);
    if (!event.deleted) roster_entries_.emplace(key, std::move(event.entry));
  }
  if (!has_changed) return;
  const std::shared_ptr<const Roster> before = roster_;
  roster_ = std::make_shared<Roster>(Roster::Of(roster_entries_, noted_, before.get()));
  if (observer_) observer_(*before, *roster_);
}

}  // namespace gradwell::sim
