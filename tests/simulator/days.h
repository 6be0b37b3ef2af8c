// A model's history: many short datasets, between which the code changes its settings, creates and
// drops tables, stops early and names a checkpoint. Every trainer replays all of it at a restart.
#pragma once

#include <vector>

#include "gradwell/client.h"
#include "simulator/world.h"

namespace gradwell::sim {

class Days {
 public:
  explicit Days(World& world);

  void Train(const Client& client) const;
  // Throws Violation.
  void Audit(const Client& client) const;

 private:
  struct Day {
    Consistency consistency;
    bool stops;
  };

  void TrainOn(const Client& client, uint64_t day) const;
  void NameCheckpoint(const Client& client) const;
  void AuditDay(const Client& client, uint64_t day, double& scheduled) const;

  World* world_;
  std::vector<Day> days_;
};

}  // namespace gradwell::sim
