// The values of a cluster's small keys. They are JSON, so that an operator can read them with
// etcdctl.
#pragma once

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/pacing.h"
#include "base/round_grid.h"
#include "param/sharding.h"
#include "records/entry.h"

namespace gradwell {

constexpr std::chrono::seconds kDefaultLease{5};

// A launcher gives each process that it starts another value of this variable. When the process
// exits, that is how the launcher finds its records.
constexpr const char* kLaunchVariable = "GRADWELL_LAUNCH";

// The same for all trainers of one run, however often they are restarted.
constexpr const char* kRunVariable = "GRADWELL_RUN";
RunId RunNamed(std::string_view value);

// The same for all masters of one launcher, so that they can tell its start from their own.
constexpr const char* kLauncherVariable = "GRADWELL_LAUNCHER";

namespace roles {
constexpr const char* kServer = "server";
constexpr const char* kMaster = "master";
constexpr const char* kTrainer = "trainer";
constexpr const char* kLauncher = "launcher";
constexpr const char* kReplica = "replica";  // Of `gradwell serve`.
constexpr const char* kAgent = "agent";
constexpr const char* kGuest = "guest";  // A launcher that uses servers that it did not start.
}  // namespace roles

struct ProcessName {
  std::string host;
  int32_t pid = 0;

  // "pid 4711 on node3".
  std::string Describe() const;

  std::strong_ordering operator<=>(const ProcessName&) const = default;
};

// One life of an agent.
struct AgentIdentity {
  uint64_t id = 0;
  int32_t pid = 0;
  std::string address;  // Of its HTTP port.
  std::string http;     // The same as a URL.
  uint64_t machine = 0;
};

// The machine that an agent speaks for.
struct Machine {
  uint64_t id = 0;  // Of the agent's directory, so an agent that is restarted has it too.
  uint32_t cores = 0;
  uint64_t memory_bytes = 0;
};

// All that there is to know of one process, in one value, so that nobody sees half of it.
struct Member {
  std::string role;
  std::string address;  // Where a daemon can be reached.
  std::string host;
  int32_t pid = 0;
  std::string launch;
  uint64_t id = 0;
  // For a server.
  Incarnation incarnation{};
  uint32_t reactors = 0;
  std::string http;                    // The URL of a daemon's HTTP port.
  std::string signature;               // Of a daemon that has a token.
  std::optional<AgentIdentity> agent;  // That started it.
  Machine machine;                     // For an agent.

  // This process, with a new id.
  static Member Self(std::string role, std::string address = {});

  std::string Describe() const { return ProcessName{host, pid}.Describe(); }
  AgentIdentity AsAgent() const { return {id, pid, address, http, machine.id}; }
};

struct CheckpointSettings {
  std::string directory;  // An absolute path. With none, no checkpoint is taken.
  double every_seconds = 600;
  uint32_t keep = 3;
  uint64_t owner = 0;  // Names the file by which this cluster claims the directory.

  bool operator==(const CheckpointSettings&) const = default;
};

// Written by the first master. The shards, the lease and the failover time never change.
struct Settings {
  uint32_t servers = 1;
  uint32_t shards = kDefaultShardCount;
  uint32_t replicas = 2;  // Or one for each server, while those are fewer.
  uint32_t lease_seconds = kDefaultLease.count();
  CheckpointSettings checkpoints;
  double failover_seconds = 1;  // Of silence, after which the other copies go on without a server.

  uint32_t copies() const { return std::min(replicas, servers); }

  bool operator==(const Settings&) const = default;
};

// How checkpoints and restores stand. Only the active master writes it.
struct CheckpointRecord {
  std::string latest;       // The path of the last that was taken or restored.
  int64_t latest_time = 0;  // In seconds since 1970.
  // What writing it took. Zero if it was restored.
  uint64_t latest_bytes = 0;
  double latest_seconds = 0;
  bool writing = false;
  uint32_t shards_written = 0;
  std::string error;  // Unless the last attempt succeeded.
  // The latest requests that an attempt has answered, as revisions of their key.
  Revision succeeded{};
  Revision failed{};
  // The same for a request that had a name, with the checkpoint that has that name, if any.
  Revision named{};
  std::string named_path;

  // Once the store's datasets and queues are those of `origin`, it is `prepared`, and the shards
  // are to be placed anew in this generation.
  Generation generation{};
  std::string origin;
  bool prepared = true;
  // The masters' flags that have had their chance to take effect, which each gets once.
  std::string start;
  std::string restore_asked;
  // Why the master of this tenure cannot restore, and whether it has stopped trying.
  std::string restore_error;
  bool hopeless = false;
  Revision tenure{};
};

// Asks which checkpoint has a name.
struct NameRequest {
  std::string name;
  bool takes_one = false;  // If none has.
  // None is taken in a later one, where a rewind may have undone what the name was to stand for.
  Generation last_generation{};
};

// How a cluster stands with an etcd that was restored from a snapshot.
struct RestoreRecord {
  // The keys were last written back from a backup that had everything up to `complete_to`.
  uint32_t restores = 0;
  std::string suffix;  // Of the prefix that they have been under since.
  Revision
      written_at{};  // As etcd counts. No key was written back later, nor anything else sooner.
  Revision complete_to{};

  // Some process has seen a later store than this, so nobody may use these keys.
  bool stale = false;
  bool writes_lost = false;  // It is not only leases and revisions that went back.
  Revision needed{};         // The latest write that such a process has seen.

  bool operator==(const RestoreRecord&) const = default;
};

// What a saved model gets besides the parameters.
struct ModelNotes {
  std::map<std::string, std::string> metadata;
  std::set<std::string> omitted;  // Parameters that only training needs.
};

// The work of one extension of a dataset: the rows that it was made with, or the files that one run
// added. Queues and shards treat each as a dataset of its own. Where it has rounds, those are the
// tasks that this and its QueueRecord count.
struct DatasetRecord {
  // A stream has one pass, of more tasks than it will ever get to. Its journal says which exist.
  static constexpr uint64_t kStreamTasks = uint64_t{1} << 48;

  DatasetId id{};
  uint64_t tasks = 0;  // In each pass.
  uint32_t passes = 0;
  Pacing pacing;
  uint64_t batches = 0;  // In each pass, if it has rounds.
  // Counts the extensions of all datasets from 1. Those from checkpoint format 1 all have 0.
  uint64_t serial = 0;
  bool is_stream = false;

  RoundGrid grid() const { return {batches, pacing.round_size}; }
  // Whether it has tasks, and few enough to be numbered.
  bool IsValid() const;

  bool operator==(const DatasetRecord&) const = default;
};

// Points to a manifest, which is whole by the time this is written.
struct ExtensionRecord {
  static constexpr size_t kMostRuns = 16;

  DatasetRecord dataset;
  uint32_t number = 0;  // Of the extensions before it.
  // Of the once blocks that follow it. It changes if it has ended and is then trained further.
  uint64_t once_scope = 0;
  uint32_t revivals = 0;    // How often a run has asked for what was given up.
  std::vector<RunId> runs;  // The latest that have opened it.

  bool WasOpenedBy(RunId run) const { return std::ranges::count(runs, run) != 0; }
};

// How far an extension has got. A task is settled when each of its batches is done or given up.
struct QueueRecord {
  // When this many are given up, something is wrong with more than a batch, and the dataset ends.
  static constexpr size_t kMaxGivenUp = 100;

  // One batch of a task, or all from one on.
  struct GivenUp {
    enum class State { kWaiting, kRevived, kTrained };  // The numbers are stored.

    uint64_t ordinal = 0;
    std::string account;  // Which it was, and how it failed.
    // From 1. Checkpoint format 1 has 0: the shards have forgotten how much of that task they had,
    // so it cannot be revived.
    uint64_t first = 0;
    bool is_all_the_rest = false;
    State state = State::kWaiting;
    RunId run{};  // Of the trainer that failed last.

    bool operator==(const GivenUp&) const = default;
  };

  uint64_t tasks = 0;
  uint32_t passes = 0;
  uint64_t floor = 0;         // Every task before this ordinal is settled.
  std::vector<bool> settled;  // From the floor on.
  std::vector<GivenUp> given_up;
  bool awaits_checkpoint = false;  // That lists it as finished.
  DatasetId id{};
  Pacing pacing;
  uint64_t batches = 0;
  // Some of the trainers that hold a batch of the oldest unfinished round.
  std::vector<ProcessName> waiting_for;
  uint64_t serial = 0;
  uint32_t revivals = 0;
  bool stopped = false;     // Early, and every shard knows.
  uint64_t recoveries = 0;  // How often a task has got further after a failure.
  bool is_stream = false;
  uint64_t set_aside = 0;  // A stream's rows and files that are left out.

  static QueueRecord Unstarted(const DatasetRecord& dataset);
  DatasetRecord Dataset() const { return {id, tasks, passes, pacing, batches, serial, is_stream}; }

  bool finished() const;
  bool ended() const { return finished() && !awaits_checkpoint; }
  // The first that is not over, or else the last.
  uint32_t pass() const;
  // Of the ordinals from `first` up to `end`.
  uint64_t DoneAmong(uint64_t first, uint64_t end) const;
  uint64_t DoneIn(uint32_t pass) const { return DoneAmong(pass * tasks, (pass + 1) * tasks); }
  // All of them, unless it was stopped.
  uint32_t CountPassesBegun() const;
  // What is given up and waits for another run. There is none once it is stopped.
  std::vector<GivenUp> Missing() const;
  // Whether it has ended, and no run can bring any of it back.
  bool IsOver() const;
  // Names the batches that are missing. Empty if there are none.
  std::string DescribeFailure() const;
};

template <class Record>
std::string Encode(const Record& record);
// Throws an Error that names the key.
template <class Record>
Record Decode(const Entry& entry);

}  // namespace gradwell
