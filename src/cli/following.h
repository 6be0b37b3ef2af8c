// The middle of `gradwell train --follow`.
#pragma once

#include "cli/training.h"

namespace gradwell {

struct FollowingRequest {
  TrainingRequest training;  // Its files are patterns.
  FollowedFiles files;
  SurveyOptions survey;
  std::optional<size_t> batch_size;
  std::optional<double> lr;
  uint64_t seed = 0;
};

// If the stream is new, the plan is made from the first files that arrive. It writes the model when
// the stream is stopped, and also before it throws Interrupted.
Outcome Follow(LocalClusterOptions options, uint32_t trainers, const FollowingRequest& request,
               const PlanTraining& make_plan);

}  // namespace gradwell
