#pragma once

#include <array>
#include <functional>
#include <optional>

#include "simulator/workload.h"

namespace gradwell::sim {

// The processes of one run. As a launcher would, it starts another for one that exits.
class Cluster {
 public:
  // Starts a process on every host. Both must outlive this.
  Cluster(World& world, Workload& workload);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  World& world() const { return *world_; }
  Workload& workload() const { return *workload_; }
  // Null while the host's process is dead.
  Process* process(Host host) const { return processes_[host]; }
  bool IsAlive(Incarnation server) const;
  static Host HostOf(Incarnation server) { return Number(server) % kStoreHost; }

  // Another is started after that time, if there is one.
  void Kill(Host host, std::optional<Seconds> restart_after);
  void Pause(Host host, std::optional<Seconds> time);
  // Blocks all packets between the hosts and the others.
  void Isolate(const std::set<Host>& hosts, std::optional<Seconds> time);
  // For the end of a fault.
  void Later(Seconds time, std::function<void()> action);
  bool has_faults() const { return faults_ > 0 || world_->store.is_stale(); }

  // Both throw Violation or Excused. The second fails if it takes longer than any recovery could.
  void RunFor(Seconds time);
  void RunUntil(const std::function<bool()>& condition, const char* awaited);

  // Whether some chain lacks a copy, is moving, or has a member that is dead or not wanted.
  bool IsRepairing() const;
  // Ends the plain pushes, and runs until the faults are repaired and the training is done.
  void Settle();
  // Runs one more client to its end.
  void RunClient(const std::function<void(const Workload::CheckIn&)>& program);
  // See Workload::Audit().
  void Audit(bool compares_copies);

  // Counts it, and shows it in a trace.
  void Note(const std::string& what, std::optional<Host> host = std::nullopt) const;

 private:
  void Start(Host host);
  void Start(Process& process, std::function<void(const Workload::CheckIn&)> program);
  void RunProgram(const Process& process, const Workload::CheckIn& check_in);
  void RunDaemon(const Process& process, const Workload::CheckIn& check_in);
  void RunReplica(const Workload::CheckIn& check_in) const;
  void Observe(const Roster& before, const Roster& after);

  World* world_;
  Workload* workload_;
  std::array<Process*, kStoreHost> processes_{};
  int faults_ = 0;
  bool is_over_ = false;
  std::optional<Violation> violation_;
};

}  // namespace gradwell::sim
