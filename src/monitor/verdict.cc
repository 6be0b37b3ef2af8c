#include "monitor/verdict.h"

#include <algorithm>

#include <functional>
#include "base/fail.h"
#include "base/wording.h"

namespace gradwell {
namespace {

using Level = Verdict::Level;

// The first finding of the gravest level gives the headline.
void Find(Verdict& verdict, Level level, const char* headline, const std::string& reason) {
  if (level > verdict.level) {
    verdict.level = level;
    verdict.headline = headline;
  }
  if (std::count(verdict.reasons.begin(), verdict.reasons.end(), reason) == 0)
    verdict.reasons.push_back(reason);
}

void JudgeStore(const ClusterStatus& status, Verdict& verdict) {
  constexpr uint64_t kNearlyFullPercent = 75;
  if (status.is_stale) {
    Find(verdict, Level::kWarning, "The store does not answer",
         "what it holds is shown as it last was");
  }
  const auto [bytes, quota, is_full] = status.database.value_or(DatabaseSize());
  if (is_full) {
    Find(verdict, Level::kCritical, "The store is full",
         "no checkpoint is taken, no failure is repaired and no process can join");
  } else if (quota > 0 && 100 * bytes / quota >= kNearlyFullPercent) {
    Find(verdict, Level::kWarning, "The store is nearly full",
         fmt::format("etcd has used {}% of its quota of {}, at which it stops taking writes ({})",
                     100 * bytes / quota, SizeText(quota), kHowToMakeRoom));
  }
}

void JudgeShards(const ClusterStatus& status, Verdict& verdict) {
  if (!status.loss.empty()) Find(verdict, Level::kCritical, "Parameters are lost", status.loss);
  if (!status.restore_error.empty())
    Find(verdict, Level::kCritical, "No checkpoint can be restored", status.restore_error);
  if (status.is_restoring)
    Find(verdict, Level::kCritical, "Going back to a checkpoint", "a checkpoint is being restored");
  if (status.settings && status.shards.missing_copies > 0) {
    Find(verdict, Level::kWarning, "Copies are missing",
         fmt::format("{} of {} copies of shards are missing", status.shards.missing_copies,
                     status.settings->shards * status.settings->copies()));
  }
  const bool lacks_servers = status.settings && status.servers.size() < status.settings->servers;
  const char* headline = lacks_servers ? "Servers are missing" : "Shards are moving";
  for (const std::string& problem : status.problems)
    Find(verdict, Level::kWarning, status.placement ? headline : "Starting", problem);
}

bool HasTrainer(const MastersWord& word, const std::function<bool(const Json&)>& is_such) {
  if (word.activity.is_null()) return false;
  const Json& trainers = word.activity.at("trainers");
  return std::any_of(trainers.begin(), trainers.end(), is_such);
}

const char* HeadlineWhenWell(const ClusterStatus& status, const MastersWord& word) {
  const auto has_ended = [](const DatasetStatus& dataset) { return dataset.queue.ended(); };
  if (status.datasets.empty()) return "Healthy";
  if (std::all_of(status.datasets.begin(), status.datasets.end(), has_ended))
    return "Healthy, and training has ended";
  if (word.activity.is_null()) return "Healthy";
  return HasTrainer(word, [](const Json& trainer) { return trainer.at("state") != "idle"; })
             ? "Training is healthy"
             : "Healthy, and trainers are idle";
}

}  // namespace

const char* NameOf(Verdict::Level level) {
  switch (level) {
    case Level::kOk: return "ok";
    case Level::kWarning: return "warning";
    default: return "critical";
  }
}

Verdict Judge(const ClusterStatus& status, const MastersWord& word) {
  Verdict verdict = {Level::kOk, HeadlineWhenWell(status, word)};
  JudgeStore(status, verdict);
  JudgeShards(status, verdict);
  if (status.settings && !status.master) {
    Find(verdict, Level::kCritical, "No master is running",
         "no master is handing out tasks or repairing failures");
  }
  if (!word.trouble.empty())
    Find(verdict, Level::kWarning, "No word from the master", word.trouble);
  // One that is paused loses its place in the store, and is still connected to the master.
  const bool has_trainers = !status.trainers.empty() || HasTrainer(word, [](const Json& trainer) {
    return trainer.at("state") == "silent";
  });
  for (const auto& [name, queue] : status.datasets) {
    if (const size_t missing = queue.Missing().size(); missing != 0) {
      Find(verdict, Level::kCritical, "Data was left out",
           fmt::format("{} gave up {}", Quoted(name), Counted(missing, "batch", "batches")));
    }
    if (!queue.finished() && !has_trainers) {
      Find(verdict, Level::kWarning, "No trainer is running",
           fmt::format("{} is waiting for trainers", Quoted(name)));
    }
  }
  if (!status.checkpoints.error.empty()) {
    Find(verdict, Level::kWarning, "Checkpoints are failing",
         "the last checkpoint failed: " + status.checkpoints.error);
  }
  if (word.activity.is_null()) return verdict;
  if (const uint64_t shards = word.activity.at("unreachable_shards"); shards > 0) {
    Find(verdict, Level::kCritical, "Training is blocked",
         fmt::format("no copy of {} answers", Counted(shards, "shard")));
  }
  for (const Json& warning : word.activity.at("warnings"))
    Find(verdict, Level::kWarning, "Training needs a look", warning);
  return verdict;
}

}  // namespace gradwell
