#include "master/origin_search.h"

#include "base/fail.h"
#include "base/log.h"
#include "checkpoint/directory.h"

namespace gradwell {
namespace {

bool IsNewlyAsked(const OriginSearch& search) {
  return !search.options.checkpoints.restore.empty() && search.is_new_start &&
         search.record.restore_asked != search.options.DescribeRestore();
}

std::vector<std::string> Candidates(const OriginSearch& search, FileSystem& files) {
  const std::string& asked = search.options.checkpoints.restore;
  // No other stands in for one that was named, until there is a later one.
  if (IsNewlyAsked(search) || (!asked.empty() && search.record.latest == asked))
    return CheckpointsAt(files, asked);
  std::vector<std::string> present = CheckpointsIn(files, search.directory);
  // A new start goes by the directory alone, as it would with a new store.
  if (search.is_new_start && !present.empty()) return present;
  return CheckpointsBehind(files, search.directory, search.record);
}

Origin FirstWhole(const OriginSearch& search, FileSystem& files) {
  const uint32_t shards = search.roster->settings.value().shards;
  for (CheckpointChoice choice = search.choice;;) {
    const std::optional<Checkpoint> first = choice.First(files, Candidates(search, files));
    if (!first) return {.choice = choice};
    if (first->shards.size() != shards) {
      Fail("{} has {} shards, and this cluster {} (use a new name)", first->path,
           first->shards.size(), shards);
    }
    try {
      Origin origin = {
          .checkpoint = *first, .was_asked_for = IsNewlyAsked(search), .choice = choice};
      if (first->history) origin.history = DatasetHistory::Decode(first->history->Read(files));
      for (const Checkpoint::Dataset& dataset : first->datasets) {
        origin.manifests.push_back(dataset.manifest.Read(files));
        if (dataset.journal &&
            !origin.journals[dataset.queue.id].ParseFromString(dataset.journal->Read(files)))
          Fail<Damaged>("{} is damaged", dataset.journal->path);
      }
      return origin;
    } catch (const Damaged& damage) {
      choice.Reject(first->path, damage);
    }
  }
}

Generation HighestGeneration(const std::vector<std::string>& checkpoints, FileSystem& files) {
  Generation highest{};
  for (const std::string& path : checkpoints) {
    try {
      highest = std::max(highest, Checkpoint::Read(files, path).generation);
    } catch (const InvalidArgument& error) {
      Log(LogLevel::kDebug, "{}", error.what());
    }
  }
  return highest;
}

}  // namespace

Origin OriginSearch::operator()(FileSystem& files) const {
  const std::optional<ShardId> lost =
      roster->placement && !is_new_start ? roster->placement->FirstLost() : std::nullopt;
  Origin origin;
  try {
    origin = FirstWhole(*this, files);
  } catch (const InvalidArgument& error) {
    Fail<DataLoss>("{}{}",
                   lost ? fmt::format("every copy of shard {} is lost, and ", Number(*lost)) : "",
                   error.what());
  }
  // It is above that of any checkpoint in the directory, so that those of a line which is left
  // count as void.
  const std::vector<std::string> present = CheckpointsIn(files, directory);
  const Generation highest = std::max(
      {record.generation, origin.checkpoint.generation, HighestGeneration(present, files)});
  origin.generation = Generation{Number(highest) + 1};

  const std::string& path = origin.checkpoint.path;
  if (path.empty()) {
    Log(LogLevel::kWarning, "there is no checkpoint yet, so the cluster starts again from nothing");
  } else if (lost) {
    Log(LogLevel::kWarning, "rewinding the cluster to {}", path);
  } else if (!options.checkpoints.restore.empty() && !present.empty() && present.front() != path) {
    Log(LogLevel::kWarning,
        "restoring {}, and not {}, which newer ones will replace (leave --restore out to resume "
        "from that)",
        path, present.front());
  } else {
    Log(LogLevel::kInfo, "restoring {}", path);
  }
  return origin;
}

}  // namespace gradwell
