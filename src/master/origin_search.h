#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/choice.h"
#include "history/history.h"
#include "master/journal.h"
#include "master/options.h"
#include "membership/roster.h"

namespace gradwell {

// What a new generation is to start from.
struct Origin {
  Checkpoint checkpoint;               // It has no path if there is none yet.
  std::vector<std::string> manifests;  // Of its datasets.
  Journals journals;
  DatasetHistory history;
  bool was_asked_for = false;  // By --restore, so what came after it is not wanted.
  Generation generation{};
  CheckpointChoice choice;  // With those that were found damaged on the way.
};

// The job on the disk that finds an origin, and logs it. It owns all that it uses.
struct OriginSearch {
  // Throws DataLoss if no checkpoint will ever do.
  Origin operator()(FileSystem& files) const;

  std::shared_ptr<const Roster> roster;
  bool is_new_start;  // All servers are gone, and the master has other flags than they last had.
  MasterOptions options;
  std::string directory;
  CheckpointRecord record;
  CheckpointChoice choice;
};

}  // namespace gradwell
