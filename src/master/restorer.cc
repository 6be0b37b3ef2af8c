#include "master/restorer.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/log.h"
#include "checkpoint/shard_file.h"
#include "membership/model_notes.h"
#include "membership/pages.h"
#include "records/keys.h"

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

// Flags that meet a running cluster have no effect, and must not have one days later. Servers that
// were killed just before this master started stay listed for a lease.
void Restorer::NoteInService(const Roster& roster, Waiter& waiter) {
  retry_at_ = {};
  if (!std::exchange(record_->restore_error, {}).empty()) Save(waiter);
  if (roster.IsDown()) last_down_ = Clock::now();
  const MasterOptions& options = *reign_->options;
  if (Since(last_down_) < 2 * Seconds(roster.settings.value().lease_seconds) ||
      record_->start == options.DescribeStart())
    return;
  record_->start = options.DescribeStart();
  if (!options.checkpoints.restore.empty()) record_->restore_asked = options.DescribeRestore();
  Save(waiter);
}

bool Restorer::Step(const Roster& roster, Waiter& waiter) {
  const Placement* placement = roster.placement.get();
  const bool is_placed = placement != nullptr && placement->generation == record_->generation;
  const bool is_lost = is_placed && roster.used && placement->FirstLost();
  if (record_->prepared && is_placed && !is_lost && !placement->restoring()) {
    NoteInService(roster, waiter);
    return true;
  }
  last_down_ = Clock::now();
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

std::vector<std::string> Restorer::Candidates(const Roster& roster) const {
  FileSystem& files = *reign_->files;
  const MasterOptions& options = *reign_->options;
  const std::string& asked = options.checkpoints.restore;
  const std::string& directory = reign_->settings.directory;
  const bool is_newly_asked =
      IsNewStart(roster) && record_->restore_asked != options.DescribeRestore();
  // No other stands in for one that was named, until there is a later one.
  if (!asked.empty() && (is_newly_asked || record_->latest == asked))
    return CheckpointsAt(files, asked);
  std::vector<std::string> present = CheckpointsIn(files, directory);
  // A new start goes by the directory alone, as it would with a new store.
  return IsNewStart(roster) && !present.empty() ? present
                                                : CheckpointsBehind(files, directory, *record_);
}

std::optional<Checkpoint> Restorer::Choose(const Roster& roster) {
  const std::optional<ShardId> lost =
      roster.placement ? roster.placement->FirstLost() : std::nullopt;
  const std::string loss = lost && !IsNewStart(roster)
                               ? fmt::format("every copy of shard {} is lost, and ", Number(*lost))
                               : "";
  try {
    std::optional<Checkpoint> origin = choice_.First(Candidates(roster));
    const uint32_t shards = roster.settings.value().shards;
    if (origin && origin->shards.size() != shards) {
      Fail("{} has {} shards, and this cluster {} (use a new name)", origin->path,
           origin->shards.size(), shards);
    }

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

void Restorer::Announce(const Roster& roster, const std::string& origin) const {
  const std::vector<std::string> present =
      CheckpointsIn(*reign_->files, reign_->settings.directory);
  if (origin.empty()) {
    Log(LogLevel::kWarning, "there is no checkpoint yet, so the cluster starts again from nothing");
  } else if (!IsNewStart(roster) && roster.placement && roster.placement->FirstLost()) {
    Log(LogLevel::kWarning, "rewinding the cluster to {}", origin);
  } else if (!reign_->options->checkpoints.restore.empty() && !present.empty() &&
             present.front() != origin) {
    Log(LogLevel::kWarning,
        "restoring {}, and not {}, which newer ones will replace (leave --restore out to resume "
        "from that)",
        origin, present.front());
  } else {
    Log(LogLevel::kInfo, "restoring {}", origin);
  }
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
    reign_->store->ChangeSettings(adopt, waiter);
  }
  Announce(roster, origin.path);
  // The number is used up first. Grants carry a floor, so no two origins may share one.
  record_->generation = NextGeneration(chosen);
  record_->prepared = record_->writing = record_->hopeless = false;
  Save(waiter);
  RestoreKeys(origin, manifests, waiter);
  reign_->queues->Rewind(record_->generation, std::move(queues), waiter);
  record_->prepared = true;
  record_->origin = record_->latest = origin.path;
  record_->latest_time = origin.time;
  record_->latest_bytes = 0;
  record_->latest_seconds = 0;
  if (roster.IsDown()) record_->start = options.DescribeStart();
  if (!options.checkpoints.restore.empty()) record_->restore_asked = options.DescribeRestore();
  Save(waiter);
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
    store.Commit({.puts = {{keys::kDatasets + name, Encode(queue.Dataset())}},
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
