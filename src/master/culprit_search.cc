#include "master/culprit_search.h"

namespace gradwell {

std::optional<CulpritSearch::Culprit> CulpritSearch::NoteFailure(uint64_t ordinal, uint64_t batch) {
  Suspect& suspect = suspects_[ordinal];
  if (suspect.batch != batch) suspect = {batch};
  ++suspect.failures;
  if (!suspect.trial) {
    if (suspect.failures < kFailuresBeforeTrials) return std::nullopt;
    suspect.failures = 0;
    suspect.trial.emplace().set_batch(batch);
    steps_ += std::exchange(suspect.was_searched, true) ? 0 : 1;
    return std::nullopt;
  }
  wire::Trial& trial = *suspect.trial;
  if (!trial.has_row() || suspect.failures < kFailedTrials || blames_the_program())
    return std::nullopt;
  const Culprit culprit = {trial.row(), trial.description()};
  trial.set_from_row(trial.row() + 1);
  trial.clear_row();
  suspect.failures = 0;
  ++in_a_row_;
  ++steps_;
  return culprit;
}

void CulpritSearch::NoteTrial(const wire::Trial& trial) {
  const auto found = suspects_.find(trial.ordinal());
  if (found == suspects_.end() || found->second.batch != trial.batch()) return;
  Suspect& suspect = found->second;
  if (!suspect.trial || (trial.has_row() && trial.row() < suspect.trial->from_row())) return;
  if (trial.follows_success()) in_a_row_ = 0;
  if (!suspect.trial->has_row() || !trial.has_row() || trial.row() != suspect.trial->row())
    suspect.failures = 0;
  suspect.trial = trial;
  suspect.trial->set_from_row(trial.row());
  if (!trial.has_row()) suspect.trial.reset();
}

// A batch that was under suspicion may have had no rows left.
void CulpritSearch::NoteDone(uint64_t ordinal) {
  if (suspects_.erase(ordinal) == 0) in_a_row_ = 0;
}

std::optional<wire::Trial> CulpritSearch::TrialsFor(uint64_t ordinal) const {
  const auto found = suspects_.find(ordinal);
  return found == suspects_.end() ? std::nullopt : found->second.trial;
}

}  // namespace gradwell
