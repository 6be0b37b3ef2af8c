#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "simulator/workload.h"
#include "simulator/world.h"

namespace gradwell::sim {

// How often each kind of thing happened.
using Tally = std::map<std::string, uint64_t>;

// The processes of one run, and the passing of time.
class Cluster {
 public:
  // Starts a process on every host. The world and the tally must outlive this.
  Cluster(World& world, bool trace, Tally& tally);

  World& world() const { return *world_; }
  Ledger& ledger() { return ledger_; }
  // Null while the host's process is dead.
  const Process* process(Host host) const { return slots_[host].process.get(); }
  bool IsAlive(Incarnation server) const;

  void Start(Host host);
  void Kill(Host host) { slots_[host] = {}; }
  // Has a server hand over its shards and exit, and then starts another. Returns false if there is
  // none, or it is at that already.
  bool Terminate(Host host);
  void Pause(Host host, Tick until) { slots_[host].paused_until = until; }
  void Later(Tick ticks, std::function<void()> action);
  bool has_timers() const { return !timers_.empty(); }

  void Step();
  // Throws a Violation that names `awaited` if that takes longer than any recovery could.
  void StepUntil(const std::function<bool()>& condition, const char* awaited);

  // Whether some chain lacks a copy, is moving, or has a member that is dead or not wanted.
  bool IsRepairing() const;
  // Whether the dataset has ended, and no plain push is under way.
  bool IsIdle() const;
  // Reads every count, and has every copy take a digest.
  void Audit();
  // Both throw Violation.
  void CheckCounts() const { auditor_.value().Check(ledger_); }
  void CompareCopies() const;

  void Note(const char* what, std::optional<Host> host = std::nullopt);

 private:
  struct Slot {
    std::unique_ptr<Process> process;
    Tick paused_until = 0;
  };

  void RestartAfterExit(Incarnation server);
  void Observe(const Roster& before, const Roster& after);
  void CheckLoss(const Placement& current, const Placement& next) const;
  void PrintSeats() const;
  void PrintPlacement() const;

  World* world_;
  const bool trace_;
  Tally* tally_;
  Ledger ledger_;
  uint64_t lives_ = 0;
  std::array<Slot, kStoreHost> slots_;
  std::optional<Auditor> auditor_;
  std::multimap<Tick, std::function<void()>> timers_;
};

}  // namespace gradwell::sim
