#pragma once

#include <optional>

#include "base/pacing.h"
#include "models/job.h"
#include "models/survey.h"

namespace gradwell {

constexpr size_t kDefaultRank = 8;

// The settings that the user may give. The rest, and those left out, follow from the data.
struct RecipeChoices {
  std::optional<uint32_t> passes;
  std::optional<size_t> batch_size;
  std::optional<double> lr;
};

Recipe ChooseRecipe(const Survey& survey, const RecipeChoices& choices, const Pacing& pacing = {});

}  // namespace gradwell
