#pragma once

#include <gtest/gtest.h>

#include "base/log.h"
#include "simulator/cluster.h"

namespace gradwell::sim {

// A story of a whole cluster, with the default lease and failover time, in simulated time. It ends
// with the simulator's audit, in which every count must be exact and all copies alike.
class Story : public testing::TestWithParam<uint64_t> {
 protected:
  Story() {
    SetLogLevel(LogLevel::kError);
    world_.master = {.servers = 2, .shards = 2, .replicas = 2};
    workload_.AddDataset(12, {.passes = 4, .batches_per_task = 3});
  }

  void TearDown() override {
    cluster_->Settle();
    cluster_->Audit(/*compares_copies=*/true);
  }

  void Start() { cluster_ = std::make_unique<Cluster>(world_, workload_); }
  void StartTraining() {
    Start();
    Until([&] { return workload_.pushes() > 0 && !world_.store.queues().empty(); });
  }
  void Until(const std::function<bool()>& condition) { cluster_->RunUntil(condition, "the story"); }

  const Roster& roster() const { return world_.store.roster(); }
  const Chain& chain() const { return world_.store.placement().chains.at(0); }
  Host head() const { return Cluster::HostOf(chain().members.at(0).server); }

  Tally tally_;
  World world_{GetParam(), tally_};
  Workload workload_{world_};
  std::unique_ptr<Cluster> cluster_;
};

}  // namespace gradwell::sim
