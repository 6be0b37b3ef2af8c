// Which of the files that a request names a dataset has yet to train on.
#pragma once

#include <string>
#include <vector>

#include "data/finding.h"
#include "datasets/dataset_line.h"

namespace gradwell {

struct Matches {
  std::vector<std::string> fresh;  // Without those that are empty.
  std::vector<std::pair<std::string, KnownFile>> known;

  // Of a line that exists. Patterns that it was last opened with may match nothing by now.
  static Matches Of(DatasetLine& line, const std::vector<std::string>& patterns,
                    Unmatched others = Unmatched::kRefuse);

  // Throws InvalidArgument if a known file has changed. It may be gone.
  void CheckUnchanged(const std::string& dataset) const;
};

// The first of the manifest's files that is no longer there. Empty if all are.
std::string FirstFileGone(const Manifest& manifest);

}  // namespace gradwell
