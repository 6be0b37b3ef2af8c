#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "agent/fleet.h"
#include "agent/home.h"
#include "agent/scheduler.h"

namespace gradwell {

// By a job's run, and then by a unit's name.
using Reports = std::map<uint64_t, std::map<std::string, UnitReport>>;

// Does an agent's writing to the store, on a thread of its own, so that processes are looked after
// while the store is down. The first of the agents also schedules. Thread-safe.
class Clerk {
 public:
  Clerk(const Fleet& fleet, const Home& home);

  // In place of those before.
  void Report(Reports reports);
  // Frees what a process that has exited held in a cluster, if the store answers soon.
  void Forget(const std::string& cluster, const std::string& launch);
  // Whether it has found, since the last Forget() there, that no server of a job's cluster holds
  // shards.
  bool HadNoServers(const std::string& cluster);

 private:
  void Work(const StopSignal& stop);
  void ForgetLaunches(const StopSignal& stop);
  void UpdateJobs(const FleetView& view, Waiter& waiter);
  void LookForServers(const std::string& cluster, Store& store, const std::string& ended_launch,
                      Waiter& waiter);
  void KeepSweeping(const StopSignal& stop);
  void Sweep();

  const Fleet* fleet_;
  const Home* home_;
  std::mutex mutex_;
  std::set<std::string> seen_;  // The directories of jobs that have been listed.
  std::set<std::string> clusters_without_servers_;
  Reports reports_;
  std::vector<std::pair<std::string, std::string>> exited_;
  Worker worker_;
  Worker sweeper_;  // Apart, so that a slow disk holds up no job.
};

}  // namespace gradwell
