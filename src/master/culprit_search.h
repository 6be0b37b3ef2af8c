#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "wire/tasks.pb.h"

namespace gradwell {

// Finds the rows for which a stream's batches keep failing, so that only those are left out.
//
// The trainer of such a batch first runs its program on each row alone, in *trials* that push
// nothing, and says which row it is at. The batch stays one update, so the marks are as they would
// be otherwise, and a search that is lost or repeated costs only time.
class CulpritSearch {
 public:
  static constexpr uint32_t kFailuresBeforeTrials = 2;
  static constexpr uint32_t kFailedTrials = 3;
  // When this many rows fail with nothing trained in between, the fault is the program's.
  static constexpr uint32_t kMostInARow = 20;

  struct Culprit {
    uint64_t row;  // In its segment.
    std::string description;
  };

  // Returns the row that is to be left out from now on, if this has found one.
  std::optional<Culprit> NoteFailure(uint64_t ordinal, uint64_t batch);
  void NoteTrial(const wire::Trial& trial);
  void NoteDone(uint64_t ordinal);

  // Where the trials for that grant go on, if it is to have any.
  std::optional<wire::Trial> TrialsFor(uint64_t ordinal) const;
  bool blames_the_program() const { return in_a_row_ >= kMostInARow; }
  // Counts the steps that searches have taken, which a launcher takes for progress.
  uint64_t steps() const { return steps_; }

 private:
  struct Suspect {
    uint64_t batch = 0;
    uint32_t failures = 0;  // Of the trial, or else of the whole batch.
    bool was_searched = false;
    std::optional<wire::Trial> trial;
  };

  std::map<uint64_t, Suspect> suspects_;
  uint32_t in_a_row_ = 0;
  uint64_t steps_ = 0;
};

}  // namespace gradwell
