// The middle of `gradwell train`: the processes, from their start to the saved model.
#pragma once

#include <cstdint>
#include <string>

#include "base/pacing.h"

#include "launch/local_cluster.h"
#include "modelfile/model_file.h"
#include "models/survey.h"

namespace gradwell {

struct Outcome {
  uint64_t rows;  // That the cluster trained on meanwhile.
  Seconds elapsed;
  double loss;  // NaN if this machine's trainers found nothing left to do.
};

// Starts the job or joins it, and writes the model when it has ended. The processes that it started
// are gone when it returns. `init` may be null.
Outcome Train(LocalClusterOptions options, uint32_t trainers, const Survey& survey,
              const TrainingJob& job, const Pacing& pacing, const ModelFile* init,
              const std::string& out);

}  // namespace gradwell
