#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/job.h"
#include "models/metrics.h"

namespace gradwell {

// All rows of the files, or only those that a holdout contains.
struct TestRows {
  std::vector<Layout> files;
  std::optional<Holdout> holdout;
};

// Throws now whatever InvalidArgument Evaluate() would throw after training.
void CheckTestRows(const Schema& schema, const TestRows& rows);

// Measures the saved file, so the figures are those of what `predict` will use.
Evaluation Evaluate(const std::string& model_path, const TestRows& rows);

}  // namespace gradwell
