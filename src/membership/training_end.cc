#include "membership/training_end.h"

#include <algorithm>

#include "base/fail.h"
#include "membership/status.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// A rewind that has begun counts as one that is yet to come.
std::string GenerationOf(const Roster& roster) {
  return roster.IsRestoring() ? "none" : std::to_string(Number(roster.checkpoints.generation));
}

}  // namespace

void NoteEndOfTraining(const Membership& membership, Waiter& waiter) {
  const Transaction note = {.puts = {{keys::kTrainedIn, GenerationOf(*membership.roster())}}};
  CommitUntilAnswered(membership.store(), note, waiter);
}

void NoteRunFinished(const Membership& membership, const std::string& run, Waiter& waiter) {
  const std::string name = std::to_string(Number(RunNamed(run)));
  CommitUntilAnswered(membership.store(), {.puts = {{keys::kFinishedRun, name}}}, waiter);
}

void CheckNotRewound(const Membership& membership, Waiter& waiter) {
  const std::optional<Entry> noted = membership.store().Get(keys::kTrainedIn, waiter);
  const std::shared_ptr<const Roster> roster = membership.roster();
  if (!noted || noted->value == std::to_string(Number(roster->checkpoints.generation))) return;
  const std::vector<DatasetStatus> datasets = ReadDatasets(membership.store(), waiter);
  const auto has_ended = [](const DatasetStatus& dataset) { return dataset.queue.ended(); };
  if (!datasets.empty() && std::all_of(datasets.begin(), datasets.end(), has_ended)) return;
  Fail<DataLoss>(
      "the cluster went back to {} after its trainers had ended (submit the job again to go on "
      "from there)",
      roster->checkpoints.origin.empty() ? "nothing" : roster->checkpoints.origin);
}

}  // namespace gradwell
