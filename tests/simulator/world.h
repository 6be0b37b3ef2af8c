// What the simulated processes share: the clock, the network, the disk, the store, and the settings
// of a run.
#pragma once

#include <stdexcept>

#include "base/memory_pool.h"
#include "param/sharding.h"
#include "records/records.h"
#include "shard/broken_rule.h"
#include "simulator/network.h"
#include "simulator/store.h"
#include "support/memory_file_system.h"

namespace gradwell::sim {

constexpr Tick kLeaseTicks = 20;
constexpr Seconds kLease{1};
constexpr Seconds kDiskPatience = 2 * kLease;

// Servers come first, so that an incarnation can tell its host.
constexpr Host kServerHosts = 5;
constexpr Host kFirstMaster = kServerHosts;
constexpr Host kFirstClient = kFirstMaster + 2;
constexpr Host kFirstTrainer = kFirstClient + 2;
constexpr Host kStoreHost = kFirstTrainer + 2;

constexpr Host HostOf(Incarnation incarnation) { return Number(incarnation) % kStoreHost; }

enum class Symptom {
  kLostUpdate,
  kDoubledUpdate,
  kStalePull,
  kCopiesDiffer,
  kWrongModel,  // Under sync.
  kEarlyBatch,
  kShardGivenUp,
  kDamagedCheckpoint,
  kUnusableCheckpoint,  // Its shards refuse the batches that are to follow it.
  kNoProgress,
};

// The run has shown a fault in Gradwell.
class Violation : public std::runtime_error {
 public:
  Violation(Symptom symptom, const std::string& what)
      : std::runtime_error(what), symptom_(symptom) {}
  Symptom symptom() const { return symptom_; }

 private:
  Symptom symptom_;
};

// Every copy of a shard has died with no checkpoint to go back to, which nothing can survive.
struct Excused {};

struct World {
  World(uint64_t seed, MemoryPool& memory) : random(seed), pool(&memory) {}

  Clock::time_point Time(Tick tick) const {
    return After(Clock::time_point(), kLease * (1000 + tick) / kLeaseTicks);
  }
  bool Chance(uint64_t one_in) { return random.Below(one_in) == 0; }
  bool ReachesStore(Host host) const {
    return now >= store_down_until && network.ReachesBothWays(host, kStoreHost);
  }

  Random random;
  MemoryPool* pool;
  Tick now = 0;
  Network network{random, now};

  MemoryFileSystem disk;
  SharedStore store{random, 2 * kLeaseTicks};
  Tick store_down_until = 0;
  std::set<Host> stuck_disks;            // Their calls to the disk never return.
  std::map<Incarnation, Tick> last_led;  // When each master would last have passed a probe.

  bool has_checkpoints = false;
  uint32_t shards = 0;
  uint32_t replicas = 0;
  uint32_t lanes = 0;
  size_t frame_weight = 0;
  size_t piece_bytes = kBlockBytes;
  std::optional<size_t> memory_limit;  // Of each server.
  Tick model_grows_at = 0;
  ChainOptions chain;
};

class Process {
 public:
  Process(World& world, Incarnation self) : world_(&world), self_(self) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  virtual ~Process() = default;

  Incarnation self() const { return self_; }
  // Does whatever it can now.
  virtual void Run() = 0;
  // It has ended by itself.
  virtual bool has_exited() const { return false; }

 protected:
  World& world() const { return *world_; }
  Host host() const { return HostOf(self_); }
  Network& network() const { return world_->network; }
  Clock::time_point now() const { return world_->Time(world_->now); }

 private:
  World* world_;
  Incarnation self_;
};

}  // namespace gradwell::sim
