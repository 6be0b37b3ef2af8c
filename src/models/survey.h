#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/sniff.h"
#include "models/job.h"
#include "models/tally.h"

namespace gradwell {

// What the user said of the data. Columns are names or numbers from 1.
struct SurveyOptions {
  LayoutHints hints;
  TaskChoice task = TaskChoice::kDetect;
  std::optional<std::string> label;
  std::optional<std::string> positive;
  std::vector<std::string> categorical;
  std::vector<std::string> numeric;
  std::vector<std::string> ignored;
  Holdout holdout;

  // With the names of the columns above.
  LayoutHints AllHints() const;
};

struct Survey {
  Schema schema;  // Of a linear model, unless it is a saved one's.
  std::vector<Layout> files;
  uint64_t training_rows = 0;
  uint64_t held_out_rows = 0;
  double features_per_row = 0;
  std::vector<float> prior_scores;
};

// Reads the files once, in bounded memory, to learn their columns, classes and scales. Throws
// InvalidArgument at the first row that cannot be trained on, so a fault in the data shows before
// any process is started.
Survey SurveyFiles(const std::vector<std::string>& paths, const SurveyOptions& options);
Survey SurveyLayouts(std::vector<Layout> files, const SurveyOptions& options);

}  // namespace gradwell
