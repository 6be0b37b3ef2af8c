#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "datasets/stored_dataset.h"
#include "gradwell/client.h"
#include "modelfile/model_file.h"
#include "models/job.h"

namespace gradwell {

// A built-in model's parameters in a cluster.
struct LiveModel {
  // Within Client::Initialize(). The rate falls to zero over the steps. `init` may be null.
  static void Create(const Client& client, const TrainingJob& job, std::span<const float> bias,
                     uint64_t steps, const ModelFile* init);
  static LiveModel Open(const Client& client, const Schema& schema);

  Tensor bias;
  Table weights;
  Table counts;
  std::optional<Table> factors;
};

// Creates the job's dataset, or joins it, and has what is saved or exported be a model for
// `predict`. Throws InvalidArgument if the cluster has another job's.
std::shared_ptr<const StoredDataset> OpenJobDataset(const Client& client, const TrainingJob& job,
                                                    const std::vector<Layout>& files,
                                                    const Pacing& pacing);

// Is told of each batch that the servers have applied from this trainer.
using ReportBatch = std::function<void(size_t rows, double summed_loss)>;

// Trains on the job's dataset until it ends. That and the model must exist.
void RunTrainer(const Client& client, const TrainingJob& job, const ReportBatch& report);

}  // namespace gradwell
