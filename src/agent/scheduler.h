// How a job moves on. It does no I/O, and any agent may run it, since every write is conditional.
#pragma once

#include <vector>

#include "agent/job.h"

namespace gradwell {

// What an agent has to tell of one of its units.
struct UnitReport {
  Unit::Stage stage = Unit::Stage::kPlaced;
  std::string note;
  std::string failure;  // That the job cannot get past.
};

// Takes no notice of a unit that is no longer that agent's.
void ApplyReport(Job& job, const std::string& unit_name, uint64_t agent, const UnitReport& report);

class Scheduler {
 public:
  // `is_steady` says that the store has been up for long enough for every live agent to be listed.
  Scheduler(const std::vector<Member>& agents, bool is_steady, double now);

  // First for every job, so that the loads are known.
  void CountLoad(const Job& job);
  // Places its units, moves those whose agents have gone, and changes its state.
  void Advance(Job& job);

 private:
  struct Candidate {
    Member agent;
    size_t load = 0;
  };

  void PlaceAll(Job& job);
  void Place(Job& job, Unit& unit);
  bool IsOrphaned(const Unit& unit) const;
  void AwaitStart(Job& job) const;

  std::vector<Candidate> candidates_;
  bool is_steady_;
  double now_;
};

}  // namespace gradwell
