// One client and one server process over loopback, beside bare TCP in the same run.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/clock.h"

namespace gradwell {

struct BenchOptions {
  std::string executable;  // Runs the server.
  Seconds time_per_workload{4};
  size_t table_rows = 2'000'000;
  std::vector<std::string> only;  // Names of workloads; all of them if empty.
  bool with_dashboard = false;    // The server has a store and a master.
  uint32_t replicas = 1;          // As many servers, which each hold every shard.
};

struct WorkloadResult {
  std::string name;
  // What one iteration moves, both directions added, in this unit: "GB" or "M rows". A workload
  // with no unit is about latency.
  std::string unit;
  double amount = 0;
  // The median time of one iteration.
  Seconds bare{};
  Seconds gradwell{};   // Over TCP, with no check for finite values, and aligned arrays.
  Seconds checked{};    // With the check.
  Seconds unaligned{};  // With no check, and arrays where malloc puts large ones: 16 bytes past.
  Seconds bfloat16{};
  Seconds shared{};  // Over shared memory.
};

struct BenchResults {
  std::vector<WorkloadResult> workloads;
  // Growth of the server's resident memory, for rows of 128 bytes. Zero with no table.
  double bytes_per_row = 0;
};

constexpr size_t kSparseBatchRows = 16384;

BenchResults RunBenchmarks(const BenchOptions& options);

}  // namespace gradwell
