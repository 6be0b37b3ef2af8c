#pragma once

#include <functional>
#include <list>
#include <memory>

#include "membership/roster.h"
#include "simulator/network.h"
#include "store/request.h"

namespace gradwell::sim {

constexpr const char* kQueueKey = "queues/numbers";

// The production MemoryStore, behind a network that loses requests and answers.
class SharedStore {
 public:
  // Sees each change of the roster.
  using Observer = std::function<void(const Roster& before, const Roster& after)>;

  SharedStore(Random& random, Tick longest_delay)
      : random_(&random), longest_delay_(longest_delay) {}

  void set_observer(Observer observer) { observer_ = std::move(observer); }
  // Ends leases, and applies the transactions whose senders have given them up.
  void AdvanceTo(Tick tick, Clock::time_point now, bool is_up);

  // A transaction's outcome may be unknown. It has then been applied, or will be, or never is.
  StoreReply Send(const StoreRequest& request);
  // With no fault, for those who set the run up and disturb it.
  StoreReply Perform(const StoreRequest& request);
  uint64_t unknown_outcomes() const { return unknown_outcomes_; }

  // These are as they are now, which no process may have seen yet.
  const std::shared_ptr<const Roster>& roster() const { return roster_; }
  // It has no chains until the shards are placed.
  const Placement& placement() const;
  const QueueRecord& queue() const { return queue_; }
  Revision ModifiedAt(const std::string& key);
  uint32_t desired_servers() const { return roster_->settings.value().servers; }
  // Where the servers that hold an index are.
  std::vector<Host> ServingHosts() const;

 private:
  void NoteChanges();

  Random* random_;
  Tick longest_delay_;
  Tick now_ = 0;
  MemoryStore memory_;
  std::list<std::pair<Tick, Transaction>> delayed_;
  uint64_t unknown_outcomes_ = 0;
  Observer observer_;

  Revision noted_ = memory_.revision();
  std::map<std::string, Entry> roster_entries_;
  std::shared_ptr<const Roster> roster_ = std::make_shared<Roster>();
  QueueRecord queue_;
};

}  // namespace gradwell::sim
