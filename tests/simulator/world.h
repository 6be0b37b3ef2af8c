// What the simulated processes share: the kernel, the network, the disk, the store, and the
// settings of a run.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <stdexcept>

#include "base/broken_rule.h"
#include "calls/session.h"
#include "chain/options.h"
#include "master/options.h"
#include "simulator/network.h"
#include "simulator/store.h"
#include "support/memory_file_system.h"

namespace gradwell::sim {

constexpr Seconds kLease{1};

// The hosts. Servers come first.
constexpr Host kFirstMaster = 5;
constexpr Host kPusher = kFirstMaster + 2;
constexpr Host kReader = kPusher + 1;
constexpr Host kServingReplica = kReader + 1;
constexpr Host kFirstTrainer = kServingReplica + 1;
constexpr Host kStoreHost = kFirstTrainer + 2;

enum class Symptom {
  kLostUpdate,
  kDoubledUpdate,
  kStalePull,
  kCopiesDiffer,
  kReplicaDiffers,
  kWrongModel,  // Under sync.
  kEarlyBatch,
  kTornCreation,  // A group's parameters are not all from one initialiser.
  kShardGivenUp,
  kUnexpectedError,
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

// The faults have caused a loss that nothing could survive.
struct Excused {
  const char* what;
};

// How often each kind of thing happened.
using Tally = std::map<std::string, uint64_t>;

// For all later runs.
void Break(BrokenRule rule);

// There is one at a time.
struct World {
  World(uint64_t seed, Tally& counts);
  static World& Get();

  bool Chance(uint64_t one_in) { return random.Below(one_in) == 0; }
  bool has_checkpoints() const { return !master.checkpoints.directory.empty(); }

  Tally& tally;
  Random random;
  Kernel kernel{random};
  std::map<const void*, WaitList> conditions;
  Network network;
  SharedStore store{Chance(6), Chance(4) ? kKiB : kMiB};
  MemoryFileSystem disk;
  std::set<Host> stuck_disks;  // Their calls to the disk do not return.
  bool has_damaged_files = false;
  bool has_lasting_replica_fault = false;

  MasterOptions master;
  uint32_t reactors = 1;
  ChainOptions chain;
  std::optional<size_t> memory_limit;  // Of each server.
  bool spills = false;                 // Then nearly all rows are on disk.
  std::set<Host> bad_spill_disks;      // Their next read fails, or gives other bytes.
  PlanSizes sizes;
};

}  // namespace gradwell::sim
