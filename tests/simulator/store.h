#pragma once

#include <functional>
#include <map>
#include <memory>

#include "membership/key_space.h"
#include "membership/roster.h"
#include "simulator/kernel.h"
#include "store/memory_store.h"

namespace gradwell::sim {

// The production MemoryStore, which processes reach through ConnectToStore(). What lies between
// loses transactions and their answers, or delivers them late.
class SharedStore {
 public:
  // Sees each change of the roster.
  using Observer = std::function<void(const Roster& before, const Roster& after)>;

  // Processes take it for an etcd, or for an embedded store.
  SharedStore(bool is_etcd, size_t history_bytes);

  const std::string& address() const { return address_; }
  void set_observer(Observer observer) { observer_ = std::move(observer); }
  // Runs the action on the store as it is now, and tells those who watch.
  void Change(const std::function<void(MemoryStore&)>& action);
  const MemoryStore& contents() const { return memory_; }
  // The flag is raised after each change in the range.
  void Watch(KeyRange range, const std::shared_ptr<File>& flag);

  // For an etcd whose cluster is training. The first call takes a snapshot, and a later one goes
  // back to that and returns true.
  bool GoBack();
  uint64_t times_restored() const { return times_restored_; }
  // Until its keys have been written back, what follows is as it was before it went back.
  bool is_stale() const { return space_.restores() < times_restored_; }

  // These are as they are now, which no process may have seen yet.
  const Roster& roster() const { return *roster_; }
  // It has no chains until the shards are placed.
  const Placement& placement() const;
  const std::map<std::string, QueueRecord>& queues() const { return queues_; }
  // Of one of the cluster's keys.
  void Put(const std::string& key, const std::string& value);

  // Counts of the faults that are under way.
  int outages = 0;
  int times_full = 0;

 private:
  void Note(std::vector<Event> events);

  std::string address_;
  std::string root_;
  KeySpace space_{"cluster", {}};
  MemoryStore memory_;
  std::optional<std::pair<MemoryStore, Revision>> snapshot_;  // With that of its placement.
  uint64_t times_restored_ = 0;
  Observer observer_;
  std::vector<std::pair<KeyRange, std::weak_ptr<File>>> watches_;
  std::map<std::string, Entry> roster_entries_;
  std::shared_ptr<const Roster> roster_ = std::make_shared<Roster>();
  std::map<std::string, QueueRecord> queues_;
};

}  // namespace gradwell::sim
