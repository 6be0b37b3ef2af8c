#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "records/records.h"

namespace gradwell {

// How training is going, as only the active master knows. docs/http.md says what each field means.
struct Activity {
  struct Value {
    std::string name;
    double value = 0;
    double time = 0;
  };
  struct Spill {
    uint64_t cache_bytes = 0;
    uint64_t disk_bytes = 0;
    std::optional<double> hit_rate;
    std::optional<double> read_seconds;
  };
  struct Server {
    std::string address;
    double load = 0;
    double requests_per_second = 0;
    double bytes_per_second = 0;
    std::optional<double> latency_seconds;
    uint64_t memory_bytes = 0;
    uint64_t memory_limit_bytes = 0;
    std::optional<Spill> spill;
  };
  struct Replica {
    std::string address;
    uint32_t part = 0;
    uint32_t parts = 1;
    std::optional<double> lag_seconds;
    double requests_per_second = 0;
    double rows_per_second = 0;
    std::optional<double> latency_seconds;
    uint64_t memory_bytes = 0;
    uint64_t memory_limit_bytes = 0;
  };
  struct Trainer {
    enum class State { kTraining, kIdle, kSlow, kStalled, kSilent };

    ProcessName name;
    State state = State::kIdle;
    double rows_per_second = 0;
    uint64_t rows = 0;
    size_t holds = 0;
  };
  struct Stream {
    double lag_seconds = 0;
    uint64_t lag_rows = 0;
    uint64_t waiting_files = 0;
    uint64_t set_aside = 0;
    std::vector<std::string> last_set_aside;
  };
  // The counts are of all passes.
  struct Dataset {
    std::string name;
    uint64_t done = 0;
    uint64_t in_progress = 0;
    uint64_t waiting = 0;
    uint64_t given_up = 0;
    std::optional<double> seconds_left;
    std::optional<Stream> stream;
  };
  struct Table {
    std::string name;
    uint64_t dim = 0;
    uint64_t rows = 0;
    uint64_t bytes = 0;
    double rows_per_second = 0;
  };
  struct Checkpoint {
    std::string path;
    int64_t time = 0;
    uint64_t bytes = 0;
    double seconds = 0;
  };

  double time = 0;
  double rows_per_second = 0;
  uint64_t rows = 0;
  std::vector<Value> values;
  uint64_t unreachable_shards = 0;  // All their copies are silent, and may yet come back.
  std::vector<Server> servers;
  std::vector<Replica> replicas;
  std::vector<Trainer> trainers;
  std::vector<Dataset> datasets;
  std::vector<Table> tables;
  uint64_t tensors = 0;
  uint64_t tensor_bytes = 0;
  std::vector<Checkpoint> checkpoints;  // The newest first.
  std::vector<std::string> warnings;
};

const char* NameOf(Activity::Trainer::State state);

Json Describe(const Activity& activity);

}  // namespace gradwell
