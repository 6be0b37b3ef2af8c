#include "simulator/store.h"

#include <cstring>

#include "records/keys.h"
#include "simulator/world.h"
#include "store/connect.h"

namespace gradwell::sim {

SharedStore::SharedStore(bool is_etcd, size_t history_bytes)
    : address_(is_etcd ? "etcd://store:1/simulated" : "gradwell://store:1"),
      memory_(history_bytes) {
  root_ = StoreAddress::Parse(address_).root;
  memory_.Commit({.puts = {{root_ + keys::kClusterId, "cluster"}}});
}

bool SharedStore::GoBack() {
  if (!address_.starts_with("etcd") || queues_.empty() || is_stale()) return false;
  if (!snapshot_) snapshot_.emplace(memory_, roster_->placed_at);
  if (snapshot_->second == roster_->placed_at) return false;
  // etcd never gives two leases the same id.
  const LeaseId last = memory_.Grant({}).id;
  memory_ = std::exchange(snapshot_, std::nullopt)->first;
  while (memory_.Grant({}).id < last) {
  }
  ++times_restored_;
  return true;
}

void SharedStore::Change(const std::function<void(MemoryStore&)>& action) {
  const auto note_all = [this](const std::function<void()>& step) {
    const Revision before = memory_.revision();
    step();
    if (memory_.revision() != before)
      Note(memory_.EventsFrom(After(before), KeyRange::Under("")).value());
  };
  // One lease at a time, since the history may be short.
  while (memory_.next_expiry().value_or(Clock::time_point::max()) <= Clock::now())
    note_all([this] { memory_.AdvanceTo(memory_.next_expiry().value()); });
  memory_.AdvanceTo(Clock::now());
  note_all([&] { action(memory_); });
}

void SharedStore::Watch(KeyRange range, const std::shared_ptr<File>& flag) {
  std::erase_if(watches_, [](const auto& watch) { return watch.second.expired(); });
  watches_.emplace_back(std::move(range), flag);
}

const Placement& SharedStore::placement() const {
  static const Placement unplaced;
  return roster_->placement ? *roster_->placement : unplaced;
}

void SharedStore::Put(const std::string& key, const std::string& value) {
  Change([&](MemoryStore& store) {
    store.Commit({.puts = {{root_ + space_.prefix() + key, value}}});
  });
}

void SharedStore::Note(std::vector<Event> events) {
  for (const auto& [entry, deleted] : std::vector(events)) {
    for (const auto& [range, flag] : watches_) {
      if (range.Contains(entry.key) && !flag.expired()) flag.lock()->Raise();
    }
    if (entry.key != root_ + keys::Restore("cluster") || Decode<RestoreRecord>(entry).stale)
      continue;
    space_ = {"cluster", Decode<RestoreRecord>(entry)};
    roster_entries_.clear();
    roster_ = std::make_shared<Roster>();
    for (const Entry& each : memory_.List(KeyRange::Under(root_)).entries) events.push_back({each});
  }
  bool has_changed = false;
  for (auto& [entry, deleted] : events) {
    if (is_stale() || !entry.key.erase(0, root_.size()).starts_with(space_.prefix())) continue;
    entry = space_.FromEtcd(entry);
    const std::string key = entry.key;
    if (key.starts_with(keys::kQueues) && !deleted)
      queues_[keys::DatasetNameIn(keys::kQueues, key)] = Decode<QueueRecord>(entry);
    if (!key.starts_with(keys::kRoster)) continue;
    has_changed = true;
    roster_entries_.erase(key);
    if (!deleted) roster_entries_.emplace(key, std::move(entry));
  }
  if (!has_changed) return;
  const std::shared_ptr<const Roster> before = roster_;
  roster_ = std::make_shared<Roster>(Roster::Of(roster_entries_, memory_.revision(), before.get()));
  if (observer_) observer_(*before, *roster_);
}

namespace {

SharedStore& TheStore() { return World::Get().store; }
std::string NameOfStore() { return "the store"; }

bool IsInReach() {
  const Process& process = *Kernel::Get().process();
  return !process.is_killed() && TheStore().outages == 0 &&
         World::Get().network.ReachesBothWays(process.host, kStoreHost);
}

// One way of a round trip.
void Travel(Waiter& waiter) {
  waiter.Pause(Network::Latency() / 2, NameOfStore);
  while (!IsInReach()) waiter.Pause(Waiter::kCheckInterval, NameOfStore);
}

class SimulatedWatch : public Watch {
 public:
  SimulatedWatch(std::string root, const std::string& prefix, Revision first)
      : root_(std::move(root)), range_(KeyRange::Under(root_ + prefix)), next_(first) {
    flag_->Raise();
    TheStore().Watch(range_, flag_);
  }

  std::optional<std::vector<Event>> Next(Waiter& waiter) override {
    for (;;) {
      waiter.Poll(descriptor_.get(), POLLIN, NameOfStore);
      // A watch is often late.
      if (World::Get().Chance(4)) waiter.Pause(4 * Network::Latency(), NameOfStore);
      Travel(waiter);
      flag_->is_raised = false;
      auto events = TheStore().contents().EventsFrom(next_, range_);
      next_ = std::max(next_, After(TheStore().contents().revision()));
      if (!events) return std::nullopt;
      for (Event& event : *events) event.entry.key.erase(0, root_.size());
      if (!events->empty()) return events;
    }
  }

 private:
  const std::string root_;
  const KeyRange range_;
  Revision next_;
  const std::shared_ptr<File> flag_ = std::make_shared<File>();
  const Descriptor descriptor_ = Kernel::Get().Open(flag_);
};

class SimulatedClient : public StoreClient {
 public:
  explicit SimulatedClient(std::string root) : root_(std::move(root)) {}

  std::optional<Entry> Get(const std::string& key, Waiter& waiter) override {
    Listing found = Read(KeyRange::Only(root_ + key), Revision::kNone, waiter);
    return found.entries.empty() ? std::nullopt : std::optional(std::move(found.entries[0]));
  }
  std::optional<Entry> GetAt(const std::string& key, Revision /*revision*/,
                             Waiter& waiter) override {
    return Get(key, waiter);
  }
  Listing List(const std::string& prefix, Waiter& waiter) override {
    return Read(KeyRange::Under(root_ + prefix), Revision::kNone, waiter);
  }
  Listing ListNewer(const std::string& prefix, Revision since, Waiter& waiter) override {
    return Read(KeyRange::Under(root_ + prefix), After(since), waiter);
  }
  std::unique_ptr<Watch> WatchFrom(const std::string& prefix, Revision first) override {
    return std::make_unique<SimulatedWatch>(root_, prefix, first);
  }

  CommitResult Commit(const Transaction& given, Waiter& waiter) override {
    Transaction transaction = given;
    transaction.Validate();
    for (Transaction::Guard& guard : transaction.guards) guard.key.insert(0, root_);
    for (Transaction::Put& put : transaction.puts) put.key.insert(0, root_);
    for (KeyRange& range : transaction.deletes) range = {root_ + range.first, root_ + range.end};
    if (!transaction.puts.empty()) AwaitRoom(waiter);
    const auto commit = [transaction](MemoryStore& store) { return store.Commit(transaction); };
    World& world = World::Get();
    if (!world.Chance(12)) return Call(commit, waiter);

    // It has been applied, or will be, or never is.
    Travel(waiter);
    ++world.tally["transaction with an unknown outcome"];
    if (!world.Chance(3)) {
      world.kernel.Later(world.Chance(2) ? Seconds(0) : world.kernel.Between({}, 2 * kLease),
                         [commit, restores = connections()] {
                           if (TheStore().times_restored() == restores) TheStore().Change(commit);
                         });
    }
    return {};
  }

  Lease GrantLease(std::chrono::seconds ttl, Waiter& waiter) override {
    AwaitRoom(waiter);
    return Call([&](MemoryStore& store) { return store.Grant(ttl); }, waiter);
  }
  bool RenewLease(LeaseId lease, Waiter& waiter) override {
    return Call([&](MemoryStore& store) { return store.Renew(lease).has_value(); }, waiter);
  }
  void RevokeLease(LeaseId lease, Waiter& waiter) override {
    Call([&](MemoryStore& store) { return store.Revoke(lease); }, waiter);
  }

  std::optional<DatabaseSize> Size(Waiter& /*waiter*/) override { return std::nullopt; }
  uint64_t connections() const override { return TheStore().times_restored(); }
  std::optional<WriteRefusal> last_refusal() const override { return last_refusal_; }

 private:
  template <class Action>
  static std::invoke_result_t<Action, MemoryStore&> Call(const Action& action, Waiter& waiter) {
    std::invoke_result_t<Action, MemoryStore&> result{};
    Travel(waiter);
    TheStore().Change([&](MemoryStore& store) { result = action(store); });
    Travel(waiter);
    return result;
  }

  Listing Read(const KeyRange& range, Revision first, Waiter& waiter) const {
    Listing listing = Call([&](MemoryStore& store) { return store.List(range, first); }, waiter);
    for (Entry& entry : listing.entries) entry.key.erase(0, root_.size());
    return listing;
  }

  void AwaitRoom(Waiter& waiter) {
    for (; TheStore().times_full > 0; waiter.Pause(Waiter::kCheckInterval, NameOfStore))
      last_refusal_ = {Clock::now(), "it is full"};
  }

  const std::string root_;
  std::optional<WriteRefusal> last_refusal_;
};

}  // namespace
}  // namespace gradwell::sim

// In place of store/gateway_store.cc.
std::unique_ptr<gradwell::StoreClient> gradwell::ConnectToStore(
    const StoreAddress& address, Seconds /*request_timeout*/, const Credentials& /*credentials*/) {
  return std::make_unique<sim::SimulatedClient>(address.root);
}
