// Runs a real cluster under a counting workload, and kills, pauses and cuts off its processes at
// random.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "chaos/counting.h"
#include "chaos/firewall.h"

namespace gradwell {

struct ChaosOptions {
  std::string executable;
  std::string cluster;  // An unused name in an etcd, or nothing for an embedded store.
  std::string
      checkpoint_dir;  // An absolute path with no checkpoint in it, or nothing for a temporary one.
  size_t memory_limit_bytes = 0;  // Of each server, as in LocalClusterOptions.
  std::string spill_directory;
  uint32_t faults = 50;
  uint64_t seed = 0;
  uint32_t servers = 3;
  uint32_t replicas = 2;
  uint32_t trainers = 2;
  Pacing pacing;
  std::chrono::seconds lease{2};
  std::optional<Firewall> firewall;  // Without one, no port drops packets.
  std::function<void(uint32_t number, const std::string& fault)> on_fault;
};

struct ChaosResult {
  std::map<std::string, uint32_t> faults;  // By kind.
  uint32_t faults_during_repair = 0;
  uint64_t checkpoints = 0;
  uint64_t losses_reported = 0;  // To the client that pushes without batches.
  Audit audit;
  size_t differing_shards = 0;
  size_t differing_served_models = 0;
  std::vector<Seconds> push_times;  // Ascending.
};

// Only one kind of fault takes a shard's last copy. Throws if the cluster loses one through any
// other, or stops making progress.
ChaosResult RunChaos(const ChaosOptions& options);

}  // namespace gradwell
