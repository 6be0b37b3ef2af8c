#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "checkpoint/checkpoint.h"
#include "master/placer.h"
#include "master/queue_options.h"
#include "records/records.h"

namespace gradwell {

// What is given replaces the cluster's setting when this master is elected. Paths are absolute.
struct CheckpointOptions {
  std::string directory;
  std::optional<Seconds> every;
  std::optional<uint32_t> keep;
  // A checkpoint, or a directory of them, to start from in place of the directory's newest.
  std::string restore;

  bool any() const { return !directory.empty() || !restore.empty(); }
  void ApplyTo(CheckpointSettings& settings) const;
};

struct MasterOptions {
  // These become the cluster's settings if it has none yet. The servers and the replicas do so
  // again when it is restored with all its servers gone.
  std::optional<uint32_t> servers;
  std::optional<uint32_t> shards;
  std::optional<uint32_t> replicas;
  std::optional<std::chrono::seconds> lease;

  std::optional<Seconds> failover;
  QueueOptions queue;
  PlacerOptions placer;
  CheckpointOptions checkpoints;

  // The rest throw InvalidArgument if the options cannot work together.
  Settings ToSettings() const;
  // The checkpoint that a new cluster would start from, if any, whose shards it then takes on.
  std::optional<Checkpoint> AdoptOrigin();

  // For a cluster that is new. It makes the directory.
  void CheckCanStart() const;

  // Each differs between two starts of a cluster that are to be told apart: the first in any way,
  // and the second in where to start from.
  std::string DescribeStart() const;
  std::string DescribeRestore() const;
};

}  // namespace gradwell
