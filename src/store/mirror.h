#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/clock.h"
#include "store/store.h"

namespace gradwell {

// A local copy of the entries under a prefix, always as they were at some revision. It lists, then
// watches from the next revision, and lists again when the watch has fallen too far behind. It also
// checks itself now and then, because etcd 3.4 can lose events, and a member that hangs sends none.
// For one thread at a time.
class Mirror {
 public:
  Mirror(Store& store, std::string prefix, Seconds relist_interval = Seconds(10))
      : store_(&store), prefix_(std::move(prefix)), relist_interval_(relist_interval) {}

  // The first call fills the copy. Each later one waits until it has changed.
  void Update(Waiter& waiter);

  const std::map<std::string, Entry>& entries() const { return entries_; }
  Revision revision() const { return revision_; }

 private:
  bool Confirm(Waiter& waiter);
  // Both return whether anything changed.
  bool Relist(Waiter& waiter);
  bool Follow(Waiter& waiter);

  Store* store_;
  std::string prefix_;
  Seconds relist_interval_;
  Clock::time_point listed_at_;
  std::unique_ptr<Watch> watch_;
  std::map<std::string, Entry> entries_;
  Revision revision_ = Revision::kNone;
  Revision listed_revision_ = Revision::kNone;  // The last that owes nothing to a watch.
};

}  // namespace gradwell
