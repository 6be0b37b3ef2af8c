// Every key of a cluster in the store. docs/store.md says who writes each.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/ids.h"

namespace gradwell::keys {

// All other keys are under this one's value, so a process that outlives a wiped store cannot touch
// the cluster that comes next.
constexpr const char* kClusterId = "id";
// Beside it, once etcd has been restored from a snapshot.
inline std::string Restore(const std::string& id) { return fmt::format("{}/{}", kClusterId, id); }

// In etcd, it is put with every key that has no lease, so it goes back whenever one of those does.
constexpr const char* kLastWrite = "last-write";

// What every process follows by watch. It does not grow with the trainers or the tasks.
constexpr const char* kRoster = "roster/";
constexpr const char* kSettings = "roster/settings";
constexpr const char* kPlacement = "roster/placement";
constexpr const char* kUsed = "roster/used";
constexpr const char* kCheckpoints = "roster/checkpoints";
constexpr const char* kCheckpointRequest = "roster/checkpoint-request";
constexpr const char* kFullCheckpointRequest =
    "roster/full-checkpoint-request";  // Written with it.
constexpr const char* kCheckpointName = "roster/checkpoint-name";
constexpr const char* kSeats = "roster/seats/";
constexpr const char* kTenures = "roster/tenures/";

constexpr const char* kMembers = "members/";
constexpr const char* kDatasets = "datasets/";
constexpr const char* kQueues = "queues/";
constexpr const char* kJournals = "journals/";
constexpr const char* kJournalsRewound = "journals-rewound";  // The generation that last did.
constexpr const char* kLastSerial = "last-serial";
constexpr const char* kHistoryPages = "history/";
constexpr const char* kFoldedCount = "folded";
constexpr const char* kFinishedRun = "finished-run";
constexpr const char* kModelNotes = "model";
constexpr const char* kTeams = "teams/";
constexpr const char* kTimeline = "timeline";
// In a job's cluster, the generation in which a trainer last exited.
constexpr const char* kTrainedIn = "trained-in";

// What agents follow by watch.
constexpr const char* kFleet = "fleet/";
constexpr const char* kAgents = "fleet/agents/";
constexpr const char* kJobs = "fleet/jobs/";

inline std::string Member(uint64_t id) { return fmt::format("{}{:016x}", kMembers, id); }
inline std::string Agent(uint64_t id) { return fmt::format("{}{:016x}", kAgents, id); }

// An extension's record, or its queue.
inline std::string OfExtension(const char* prefix, const std::string& name, DatasetId id) {
  return fmt::format("{}{}/{:016x}", prefix, name, Number(id));
}
// The name in such a key.
std::string DatasetNameIn(std::string_view prefix, const std::string& key);
// The prefix of a stream's journal, and the key of one of its segments.
inline std::string Journal(DatasetId id) {
  return fmt::format("{}{:016x}/", kJournals, Number(id));
}
inline std::string Segment(DatasetId id, uint64_t first) {
  return fmt::format("{}segments/{:016x}", Journal(id), first);
}
inline std::string HistoryPage(uint64_t page) {
  return fmt::format("{}{:03}", kHistoryPages, page);
}

// Each attempt to create an extension has pages of its own, under the hash of the dataset's name.
inline std::string Manifests(uint64_t name_hash) {
  return fmt::format("manifests/{:016x}/", name_hash);
}
inline std::string Manifest(uint64_t name_hash, uint64_t dataset) {
  return fmt::format("{}{:016x}/", Manifests(name_hash), dataset);
}

inline std::string ModelNotesPages(uint64_t hash) { return fmt::format("model/{:016x}/", hash); }

// The names of seats.
constexpr const char* kMasterSeat = "master";
constexpr const char* kInitialiserSeat = "initialiser";
constexpr const char* kLoaderSeat = "loader";
constexpr const char* kNamerSeat = "namer";  // Of a checkpoint.
constexpr const char* kOnceSeats = "once/";
constexpr const char* kEvaluationSeats = "evaluation/";
inline std::string ServerSeat(uint32_t index) { return fmt::format("server/{}", index); }

inline std::string LeavingSeat(uint64_t member) { return fmt::format("leaving/{:016x}", member); }

// Throws InvalidArgument unless the name can end a key. `what` is such as "a dataset".
void CheckName(std::string_view what, std::string_view name);

}  // namespace gradwell::keys
