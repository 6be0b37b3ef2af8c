#pragma once

#include <map>
#include <string>

#include "monitor/trainer_gauge.h"

namespace gradwell {

// What the dashboard draws. The first few values and tables to appear get a series each.
struct History {
  static constexpr size_t kMaxSeries = 16;

  Series rows_per_second;
  std::map<std::string, Series> values;
  std::map<std::string, Series> table_rows;
};

// Turns readings into rates, estimates and warnings. It has no I/O or clock.
class Gauges {
 public:
  void Read(const Observation& observation, const Reading& reading);

  const Activity& activity() const { return activity_; }
  const History& history() const { return history_; }

 private:
  // A server's latest two answers.
  struct Usages {
    wire::Usage before;
    wire::Usage latest;
  };

  void ReadValues(const Reading& reading);
  void ReadServers(const Observation& observation, const Reading& reading);
  void ReadReplicas(const Reading& reading);
  void ReadTables(const Roster& roster, const Reading& reading);
  void ReadDatasets(const Reading& reading);
  Activity::Stream ReadStream(const QueueReading& dataset, const StreamReading& reading);
  void ReadCheckpoints(const CheckpointRecord& record);

  Activity activity_;
  History history_;
  TrainerGauge trainers_;
  std::map<Incarnation, Usages> servers_;
  std::map<std::string, Pace> datasets_;
  std::map<std::string, Pace> tables_;
  Revision placed_at_{};
  int readings_since_placed_ = 0;
};

}  // namespace gradwell
