#pragma once

#include <cstdint>

#include "base/pacing.h"
#include "data/sniff.h"
#include "gradwell/optimizer.h"
#include "models/schema.h"

namespace gradwell {

// The names of a built-in model's parameters.
constexpr const char* kBiasName = "bias";
constexpr const char* kWeightsName = "weights";
constexpr const char* kFactorsName = "factors";
constexpr const char* kCountsName = "counts";  // Rows that have each feature. Not saved.
constexpr const char* kModelGroup = "gradwell train";
constexpr const char* kDatasetName = "train";

// Which rows of each file are kept out of training: one at random from every run of 1/fraction
// rows. That holds out the exact fraction from every part of a sorted file, and unlike every n-th
// row it cannot fall in step with a pattern.
struct Holdout {
  double fraction = 0;
  uint64_t seed = 0;

  bool Contains(uint64_t row) const;
};

// How to train.
struct Recipe {
  uint32_t passes = 0;
  size_t batch_size = 0;
  double lr = 0;  // For a stream, zero leaves the rate as it is.

  double factor_std = 0;
  Penalties penalties;
};

// The accumulator's start keeps a first, tiny gradient from taking a whole step.
inline Adagrad AdagradAt(Schedule lr) {
  return {.lr = std::move(lr), .initial_accumulator_value = 1};
}

// For `gradwell train --follow`, whose trainers find and read the files themselves.
struct FollowedFiles {
  std::vector<std::string> patterns;
  LayoutHints hints;  // Those that a user can give.
  Pacing pacing;
  double max_wait = DatasetOptions().max_wait;
  std::optional<double> settle;
};

// All that a trainer process is told, beside the dataset.
struct TrainingJob {
  Schema schema;
  Recipe recipe;

  Holdout holdout;
  uint64_t seed = 0;
  std::optional<FollowedFiles> followed;

  // What a loss is multiplied by to be shown. For regression, that gives the mean squared error in
  // the label's own unit.
  double loss_scale() const {
    const double scale = schema.label.scale;
    return schema.objective == Objective::kRegression ? 2 * scale * scale : 1;
  }
};

}  // namespace gradwell
