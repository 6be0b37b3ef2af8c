// The middle of `gradwell train`: the processes, from their start to the saved model.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/pacing.h"
#include "datasets/stored_dataset.h"
#include "gradwell/client.h"
#include "launch/local_cluster.h"
#include "modelfile/model_file.h"
#include "models/survey.h"

namespace gradwell {

struct Outcome {
  uint64_t rows;  // That the cluster trained on meanwhile.
  Seconds elapsed;
  double loss;  // NaN if this machine's trainers found nothing left to do.
};

struct TrainingPlan {
  Survey survey;
  TrainingJob job;
};

// What a cluster's model has settled for the training that is to come.
struct StoredModel {
  std::optional<Schema> schema;        // Otherwise a survey is to find the same as its own did.
  std::optional<Penalties> penalties;  // For that case.
};

// Surveys the files that are to be trained on.
using PlanTraining =
    std::function<TrainingPlan(const std::vector<std::string>& files, const StoredModel& stored)>;

struct TrainingRequest {
  std::vector<std::string> files;
  Pacing pacing;
  const ModelFile* init;  // May be null.
  std::string out;
};

// A rewind goes back to a checkpoint that has the end of training, unless the audit says otherwise.
void SaveTrained(const Client& client, const OpenedDataset& dataset, const std::string& path);

// Starts the job, extends it or joins it, and writes the model when it has ended. The processes
// that it started are gone when it returns.
Outcome Train(LocalClusterOptions options, uint32_t trainers, const TrainingRequest& request,
              const PlanTraining& make_plan);

}  // namespace gradwell
