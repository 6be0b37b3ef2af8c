#include "membership/restore_detector.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// From when etcd answers again, every process has this long to say what it has seen.
constexpr Seconds kTimeToNotice{3};
// Shorter than that, so nobody misses the mark and then reads a prefix that has been deleted.
constexpr Seconds kCheckLasts{1};
constexpr Seconds kTimeToWriteBack{15};

}  // namespace

RestoreDetector::RestoreDetector(StoreClient& store, std::string address, std::string id,
                                 Waiter& waiter)
    : store_(&store),
      address_(std::move(address)),
      id_(std::move(id)),
      state_{KeySpace(id_, ReadMark(waiter).value_or(Mark()).record)} {}

RestoreDetector::State RestoreDetector::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void RestoreDetector::Check(Waiter& waiter) {
  while (!CheckOnce(waiter)) {
    waiter.Pause(Waiter::kCheckInterval, [this] {
      return fmt::format(
          "the store at {}: etcd was restored from an older snapshot, and no process has written "
          "the newer keys back yet",
          address_);
    });
  }
}

KeySpace RestoreDetector::AwaitSpace(Waiter& waiter) {
  if (stale()) Check(waiter);
  return space();
}

bool RestoreDetector::Confirm(const KeySpace& space, Revision answered_at, bool has_written,
                              Waiter& waiter) {
  std::unique_lock lock(mutex_);
  state_.highest = std::max(state_.highest, answered_at);
  if (has_written || state_.stale || state_.connections != store_->connections() ||
      Since(state_.checked_at) > kCheckLasts) {
    lock.unlock();
    Check(waiter);
    lock.lock();
  }
  if (state_.space != space) return false;
  if (has_written) state_.written_at = Clock::now();
  return true;
}

// Neither key is ever deleted. Every process follows the placement, and few the other.
void RestoreDetector::Note(const Entry& entry) {
  if (entry.key != keys::kLastWrite && entry.key != keys::kPlacement) return;
  const std::lock_guard lock(mutex_);
  if (entry.modified <= state_.needed) return;
  state_.needed_key = entry.key;
  state_.needed = entry.modified;
}

std::optional<Transaction::Guard> RestoreDetector::GuardIn(const KeySpace& space) const {
  const State now = state();
  const std::optional<Revision> needed = space.ToEtcd(now.needed);
  if (!needed) return std::nullopt;
  return Transaction::Guard{space.prefix() + now.needed_key, *needed, /*or_later=*/true};
}

std::optional<RestoreDetector::Mark> RestoreDetector::ReadMark(Waiter& waiter) const {
  const Listing listing = store_->List(keys::kClusterId, waiter);
  const auto find = [&](const std::string& key) {
    const auto found = std::find_if(listing.entries.begin(), listing.entries.end(),
                                    [&](const Entry& entry) { return entry.key == key; });
    return found == listing.entries.end() ? Entry{key} : *found;
  };
  const Entry id = find(keys::kClusterId);
  if (id.value != id_) return std::nullopt;
  const Entry record = find(keys::Restore(id_));
  return Mark{record.value.empty() ? RestoreRecord() : Decode<RestoreRecord>(record),
              {{id.key, id.modified}, {record.key, record.modified}},
              listing.revision};
}

bool RestoreDetector::CheckOnce(Waiter& waiter) {
  State found = state();
  if (found.stale && !found.failure.empty()) throw StoreWiped(found.failure);
  const Clock::time_point began = Clock::now();
  const uint64_t connections = store_->connections();
  const std::optional<Mark> mark = ReadMark(waiter);
  if (!mark) {
    const std::lock_guard lock(mutex_);
    state_.failure = fmt::format(
        "the store at {} was wiped: it no longer holds cluster {}, which this process joined "
        "(start every process again)",
        address_, id_);
    return !state_.stale;
  }
  const KeySpace& space = found.space;
  if (mark->record.restores > space.restores()) {
    Adopt(mark->record);
    return CheckOnce(waiter);
  }
  const std::optional<Entry> stored = store_->Get(space.prefix() + keys::kLastWrite, waiter);
  const Entry last_write = stored ? space.FromEtcd(*stored) : Entry();
  found.writes_lost |= KeySpace(id_, mark->record) != space ||
                       (last_write.modified != found.needed && !HasNeededWrite(found, waiter));
  found.went_back |= found.writes_lost || space.FromEtcd(mark->revision) < found.highest;
  if (found.went_back || mark->record.stale) {
    MarkStale(*mark, found, waiter);
    return false;
  }
  Note(last_write);
  const std::lock_guard lock(mutex_);
  state_.checked_at = began;
  state_.connections = connections;
  return true;
}

// A restored etcd's revision may have passed the one that is needed, and the key been written
// since.
bool RestoreDetector::HasNeededWrite(const State& before, Waiter& waiter) const {
  if (before.needed == Revision::kNone) return true;
  const KeySpace& space = before.space;
  const std::optional<Entry> entry =
      store_->GetAt(space.prefix() + before.needed_key,
                    space.ToEtcd(before.needed).value_or(Revision::kNone), waiter);
  return entry && space.FromEtcd(*entry).modified >= before.needed;
}

void RestoreDetector::MarkStale(const Mark& mark, const State& found, Waiter& waiter) {
  std::unique_lock lock(mutex_);
  if (state_.space != found.space) return;
  const bool is_news = !std::exchange(state_.stale, true);
  state_.went_back |= found.went_back;
  state_.writes_lost |= found.writes_lost;
  if (!mark.record.stale || Since(state_.marked_at) > kTimeToNotice)
    state_.marked_since = Clock::now();
  state_.marked_at = Clock::now();
  if (Since(state_.marked_since) > kTimeToWriteBack) {
    state_.failure = fmt::format(
        "the etcd of {0} was restored from an older snapshot, and no master or server has all that "
        "was written since (stop every process, run `gradwell remove --cluster {0}`, and start "
        "again from a checkpoint)",
        address_);
  }
  lock.unlock();
  if (is_news) {
    Log(LogLevel::kWarning, "the etcd of {} was restored from an older snapshot", address_);
  }
  // What any other process has seen is in this store already, or was written to it by mistake.
  if (!found.went_back) return;
  RestoreRecord record = mark.record;
  record.writes_lost = found.writes_lost || (record.stale && record.writes_lost);
  record.needed = std::max(found.needed, record.stale ? record.needed : Revision::kNone);
  record.stale = true;
  if (record != mark.record)
    store_->Commit({.guards = mark.guards, .puts = {{keys::Restore(id_), Encode(record)}}}, waiter);
}

void RestoreDetector::Adopt(const RestoreRecord& record) {
  const std::lock_guard lock(mutex_);
  if (record.restores <= state_.space.restores()) return;
  // A process that joined a restored store before it was marked had nothing to tell it by.
  const bool may_have_written_to_stale = record.writes_lost && !state_.went_back &&
                                         state_.written_at &&
                                         state_.checked_at - *state_.written_at < kTimeToNotice;
  if (state_.needed > record.complete_to || may_have_written_to_stale) {
    state_.stale = true;
    state_.failure = fmt::format(
        "the etcd of {} was restored from an older snapshot, and the keys that were written back "
        "may lack a write that this process relies on (start it again)",
        address_);
  }
  if (!state_.failure.empty()) return;
  state_ = {KeySpace(id_, record), state_.needed_key, state_.needed};
}

std::optional<RestoreDetector::Mark> RestoreDetector::WriteBackDue(Revision complete_to,
                                                                   Waiter& waiter) {
  if (CheckOnce(waiter)) return std::nullopt;
  std::optional<Mark> mark = ReadMark(waiter);
  const State now = state();
  if (!mark || !mark->record.stale || !now.stale || Since(now.marked_since) < kTimeToNotice)
    return std::nullopt;
  // Unless this process misses a write too, its backup may be of the restored store.
  if (mark->record.writes_lost != now.writes_lost || complete_to == Revision::kNone ||
      complete_to < mark->record.needed)
    return std::nullopt;
  return mark;
}

}  // namespace gradwell
