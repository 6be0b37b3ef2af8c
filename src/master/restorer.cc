#include "master/restorer.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/log.h"
#include "checkpoint/shard_file.h"
#include "membership/keys.h"
#include "membership/model_notes.h"
#include "membership/pages.h"
#include "membership/scale.h"

namespace gradwell {
namespace {

constexpr Seconds kRetryInterval{5};

}  // namespace

void Restorer::Save(Waiter& waiter) const {
  reign_->store->Put(keys::kCheckpoints, Encode(*record_), waiter);
}

void Restorer::ReportTrouble(const std::string& trouble, bool hopeless, Waiter& waiter) {
  Log(LogLevel::kError, "{}{}", trouble, hopeless ? "" : "; trying again");
  record_->restore_error = trouble;
  record_->hopeless = hopeless;
  record_->tenure = reign_->store->tenure();
  retry_at_ = hopeless ? Clock::time_point::max() : After(Clock::now(), kRetryInterval);
  Save(waiter);
}

bool Restorer::IsNewStart(const Roster& roster) const {
  return roster.IsDown() && record_->start != reign_->options->DescribeStart();
}

bool Restorer::Step(const Roster& roster, Waiter& waiter) {
  const Placement* placement = roster.placement.get();
  const bool is_placed = placement != nullptr && placement->generation == record_->generation;
  const bool is_lost = is_placed && roster.used && placement->FirstLost();
  if (record_->prepared && is_placed && !is_lost && !placement->restoring()) {
    if (!std::exchange(record_->restore_error, {}).empty()) Save(waiter);
    retry_at_ = {};
    return true;
  }
  try {
    const bool is_due = !record_->prepared || is_lost ||
                        (is_placed ? LoadHasFailed(*placement, waiter) : IsNewStart(roster));
    if (is_due && Clock::now() >= retry_at_) Prepare(roster, waiter);
  } catch (const StoreWiped&) {
    throw;
  } catch (const DataLoss& loss) {
    ReportTrouble(loss.what(), /*hopeless=*/true, waiter);
  } catch (const Error& error) {
    ReportTrouble(fmt::format("cannot restore: {}", error.what()), /*hopeless=*/false, waiter);
  }
  return false;
}

// A server may fail for want of memory, or of the directory. Only what this master finds damaged
// too is passed over, since going further back would throw training away.
bool Restorer::LoadHasFailed(const Placement& placement, Waiter& waiter) {
  if (diagnosed_ == placement.generation) return true;
  Census census;
  reign_->watch->Report(census);
  const auto fact =
      std::find_if(census.facts.begin(), census.facts.end(), [&](const wire::Fact& each) {
        return each.kind() == wire::Fact::CANNOT_LOAD && !each.why().empty() &&
               each.shard() < placement.chains.size() &&
               Epoch{each.epoch()} == placement.chains[each.shard()].epoch;
      });
  if (fact == census.facts.end()) return false;
  diagnosed_ = placement.generation;
  try {
    const Checkpoint origin = Checkpoint::Read(*reign_->files, placement.origin);
    for (const StoredFile& file : origin.shards.at(fact->shard()))
      VerifyShardFile(*reign_->files, file, [&] { waiter.CheckIn({}); });
  } catch (const Damaged& damage) {
    choice_.Reject(placement.origin, damage);
    return true;
  }
  const Node* node = placement.Find(Incarnation{fact->server()});
  Fail<Error>("the server at {} cannot load shard {} of {}: {}",
              node != nullptr ? node->address : "?", fact->shard(), placement.origin, fact->why());
}

std::optional<Checkpoint> Restorer::Choose(const Roster& roster) {
  FileSystem& files = *reign_->files;
  const std::string& asked = reign_->options->checkpoints.restore;
  // No other stands in for one that was named, until there is a later one.
  const bool as_asked = !asked.empty() && (IsNewStart(roster) || record_->latest == asked);
  const std::optional<ShardId> lost =
      roster.placement ? roster.placement->FirstLost() : std::nullopt;
  const std::string loss = lost && !IsNewStart(roster)
                               ? fmt::format("every copy of shard {} is lost, and ", Number(*lost))
                               : "";
  try {
    std::optional<Checkpoint> origin =
        choice_.First(as_asked ? CheckpointsAt(files, asked)
                               : CheckpointsBehind(files, reign_->settings.directory, *record_));
    const uint32_t shards = roster.settings.value().shards;
    if (origin && origin->shards.size() != shards) {
      Fail("{} has {} shards, and this cluster {} (use a new name)", origin->path,
           origin->shards.size(), shards);
    }
    if (!origin && !IsNewStart(roster))
      Fail("no checkpoint has been taken yet (start the cluster again)");
    return origin;
  } catch (const InvalidArgument& error) {
    Fail<DataLoss>("{}{}", loss, error.what());
  }
}

// Above that of any checkpoint in the directory, so that those of a line which is left count as
// void.
Generation Restorer::NextGeneration(const std::optional<Checkpoint>& origin) const {
  Generation highest = std::max(record_->generation, origin ? origin->generation : Generation{});
  for (const std::string& path : CheckpointsIn(*reign_->files, reign_->settings.directory)) {
    try {
      highest = std::max(highest, Checkpoint::Read(*reign_->files, path).generation);
    } catch (const InvalidArgument& error) {
      Log(LogLevel::kDebug, "{}", error.what());
    }
  }
  return Generation{Number(highest) + 1};
}

void Restorer::Prepare(const Roster& roster, Waiter& waiter) {
  const std::optional<Checkpoint> chosen = Choose(roster);
  const Checkpoint origin = chosen.value_or(Checkpoint());
  std::vector<std::string> manifests;
  std::vector<DatasetStatus> queues;
  try {
    for (const Checkpoint::Dataset& dataset : origin.datasets) {
      manifests.push_back(dataset.manifest.Read(*reign_->files));
      queues.push_back({dataset.name, dataset.queue});
    }
  } catch (const Damaged& damage) {
    return choice_.Reject(origin.path, damage);
  }
  const MasterOptions& options = *reign_->options;
  if (IsNewStart(roster)) {
    const auto adopt = [&](Settings& settings) {
      settings.servers = options.servers.value_or(settings.servers);
      settings.replicas = options.replicas.value_or(settings.replicas);
    };
    ChangeSettings(reign_->store->reads(), adopt, waiter);
  } else if (roster.placement && roster.placement->FirstLost()) {
    Log(LogLevel::kWarning, "rewinding the cluster to {}", origin.path);
  }
  // The number is used up first. Grants carry a floor, so no two origins may share one.
  record_->generation = NextGeneration(chosen);
  record_->prepared = record_->writing = record_->hopeless = false;
  Save(waiter);
  RestoreKeys(origin, manifests, waiter);
  reign_->queues->Rewind(record_->generation, std::move(queues), waiter);
  record_->prepared = true;
  record_->origin = record_->latest = origin.path;
  record_->latest_time = origin.time;
  if (roster.IsDown()) record_->start = options.DescribeStart();
  Save(waiter);
  Log(LogLevel::kInfo, "{}",
      chosen ? "restoring " + origin.path : "there is no checkpoint, so the cluster starts afresh");
}

// Datasets that were created since stay, for the trainers that have them open. What was done once
// since may have been undone, and is to be done again.
void Restorer::RestoreKeys(const Checkpoint& origin, const std::vector<std::string>& manifests,
                           Waiter& waiter) const {
  const LeaderStore& store = *reign_->store;
  for (size_t i = 0; i < manifests.size(); ++i) {
    const auto& [name, id, queue, file] = origin.datasets[i];
    for (const Transaction::Put& page : CutIntoPages(ManifestPages(name, id), manifests[i]))
      store.Commit({.puts = {page}}, waiter);
    store.Commit(
        {.puts = {{keys::kDatasets + name, Encode(DatasetRecord{id, queue.tasks, queue.passes})}},
         .deletes = OtherPages(name, id)},
        waiter);
  }
  std::set<std::string> missing(origin.once.begin(), origin.once.end());
  for (const Entry& done : store.reads().List(keys::kOnce, waiter).entries) {
    if (missing.erase(done.key.substr(std::strlen(keys::kOnce))) != 0) continue;
    store.Commit(
        {.puts = {{keys::kCheckpoints, Encode(*record_)}}, .deletes = {KeyRange::Only(done.key)}},
        waiter);
  }
  for (const std::string& name : missing)
    store.Put(keys::kOnce + name, Encode(store.membership().self()), waiter);
  if (origin.model.metadata.empty() && origin.model.omitted.empty()) return;
  for (const Transaction::Put& put : PagesOf(origin.model)) store.Commit({.puts = {put}}, waiter);
}

}  // namespace gradwell
