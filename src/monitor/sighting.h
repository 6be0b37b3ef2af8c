// What the active master sees of its cluster. All that people are shown is worked out from these.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "membership/roster.h"
#include "wire/usage.h"

namespace gradwell {

// A server or a trainer that has said nothing for this long has missed two turns.
constexpr Seconds kLongestSilence = 3 * wire::kUsageInterval;

struct Pulse {
  Seconds silence{0};                  // Of the reactor that has been silent for longest.
  std::optional<Seconds> since_death;  // If there is proof that its process has ended.
  std::optional<Seconds> masterless;   // See wire::Usage. None until it has answered.
  bool disk_is_stuck = false;

  bool is_well() const { return !since_death && silence <= kLongestSilence; }
};

// A trainer has died with work in hand.
struct AbandonedWork {
  uint64_t id = 0;
  ProcessName trainer;
  std::string dataset;
  bool has_rounds = false;  // Then it held batches, and otherwise tasks.
  size_t held = 0;
  double time = 0;
  std::optional<double> made_good;  // When others had taken all of it on.
};

// What can change at any moment, and is cheap to find out.
struct Observation {
  double time = 0;  // In seconds since 1970.
  std::shared_ptr<const Roster> roster;
  bool store_answers = true;
  std::map<Incarnation, Pulse> servers;
  std::vector<AbandonedWork> abandoned_work;

  Pulse PulseOf(Incarnation server) const {
    const auto found = servers.find(server);
    return found == servers.end() ? Pulse() : found->second;
  }
};

struct StreamReading {
  uint64_t end = 0;  // The tasks, or rounds, that have been found.
  Seconds lag{0};    // The age of the oldest data that is not trained.
  uint64_t lag_rows = 0;
  uint64_t waiting_files = 0;         // Whose rows are not counted yet.
  std::vector<std::string> accounts;  // Of the last few things that were set aside.
  double last_set_aside = 0;
  std::string trouble;
};

struct QueueReading {
  std::string name;
  QueueRecord record;
  uint64_t in_progress = 0;  // Tasks, or rounds.
  std::optional<StreamReading> stream;
};

// What is read once in wire::kUsageInterval.
struct Reading {
  std::map<Incarnation, wire::Usage> servers;  // Those of which every reactor has answered.
  std::vector<QueueReading> datasets;
  std::map<ProcessName, size_t> holdings;  // Of each trainer that is in a dataset.
  std::vector<std::pair<ProcessName, wire::TrainerReport>> reports;  // Since the last reading.
  std::vector<ProcessName> reporting;  // A process is here once for each client that reports.
};

}  // namespace gradwell
