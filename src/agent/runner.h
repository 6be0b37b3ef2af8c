#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/clerk.h"
#include "agent/logs.h"
#include "agent/programs.h"
#include "agent/workspace.h"
#include "launch/supervisor.h"

namespace gradwell {

// Keeps the processes on this machine as the jobs in the store say they should be. For one thread.
class Runner {
 public:
  // The arguments must outlive this. Once it is gone, the supervisor may only be stopped.
  Runner(Supervisor& supervisor, const Programs& programs, const Fleet& fleet, const Home& home,
         const Uploads& uploads, Clerk& clerk)
      : supervisor_(&supervisor),
        programs_(&programs),
        fleet_(&fleet),
        home_(&home),
        uploads_(&uploads),
        clerk_(&clerk) {}

  // Starts and stops what is due, and tells the clerk how things stand. It does not wait.
  void Reconcile();

 private:
  // What this machine has of one job.
  struct Share {
    std::shared_ptr<const Job> job;
    std::shared_ptr<LogWriter> log;
    std::optional<Workspace> workspace;
    std::map<std::string, UnitReport> units;
    std::map<std::string, UnitReport> reported;  // What the clerk has been told of those.
  };

  void Reconcile(Share& share, bool is_listed);
  void Start(Share& share, const Unit& unit, UnitReport& report);
  Supervisor::OnExit Restarter(const Share& share, const Unit& unit, UnitReport& report,
                               std::shared_ptr<const std::string> last_error);

  Supervisor* supervisor_;
  const Programs* programs_;
  const Fleet* fleet_;
  const Home* home_;
  const Uploads* uploads_;
  Clerk* clerk_;
  std::map<uint64_t, Share> shares_;  // By run.
  Clock::time_point last_contact_ = Clock::now();
};

}  // namespace gradwell
