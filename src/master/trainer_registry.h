#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "master/queue_set.h"
#include "monitor/sighting.h"

namespace gradwell {

// Which trainers are connected to the master, what they report, and what the dead ones left. No
// decision rests on it: it is for people to see.
class TrainerRegistry {
 public:
  // The queues must outlive this.
  explicit TrainerRegistry(const QueueSet& queues) : queues_(&queues) {}

  // With a dataset of 0, it has come to report.
  void Arrive(TrainerId trainer, ProcessName name, DatasetId dataset);
  void Hear(TrainerId trainer, const wire::TrainerReport& report);
  // Before its queue takes its work back.
  void NoteDeath(TrainerId trainer, double time);
  void Depart(TrainerId trainer) { visits_.erase(trainer); }

  // Those that have been made good are listed one last time.
  std::vector<AbandonedWork> TakeAbandonedWork(double time);
  // All of it but the servers.
  Reading TakeReading();

 private:
  struct Visit {
    ProcessName name;
    DatasetId dataset;
  };
  struct Orphans {
    AbandonedWork work;
    DatasetId dataset;
    std::vector<uint64_t> ordinals;
  };

  const QueueSet* queues_;
  std::map<TrainerId, Visit> visits_;
  std::vector<std::pair<ProcessName, wire::TrainerReport>> reports_;
  std::vector<Orphans> orphans_;
};

}  // namespace gradwell
