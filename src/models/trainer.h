#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "datasets/dataset_opening.h"
#include "gradwell/client.h"
#include "modelfile/model_file.h"
#include "models/job.h"

namespace gradwell {

// A built-in model's parameters in a cluster.
struct LiveModel {
  // Within Client::Initialize(). The rate falls to zero over the steps, or with none stays as it
  // is. `init` may be null.
  static void Create(const Client& client, const TrainingJob& job, std::span<const float> bias,
                     uint64_t steps, const ModelFile* init);
  // After the dataset's first extension, the rate starts again for each.
  static LiveModel Open(const Client& client, const TrainingJob& job, const OpenedDataset& dataset);

  Tensor bias;
  Table weights;
  Table counts;
  std::optional<Table> factors;
};

// The schema of the model that the cluster holds.
std::optional<Schema> FindStoredSchema(const Client& client);
// Has what is saved or exported be a model for `predict`.
void StoreSchema(const Client& client, const Schema& schema);

// Creates the job's dataset, extends it or joins it, and stores the schema. `files` are those among
// the paths that are to be trained on. Throws InvalidArgument if the cluster is in the middle of
// another job.
std::shared_ptr<const OpenedDataset> OpenJobDataset(const Client& client, const TrainingJob& job,
                                                    const std::vector<std::string>& paths,
                                                    const std::vector<Layout>& files,
                                                    const Pacing& pacing);

// Creates or joins the stream of a job that follows files. The job must outlive it.
Dataset OpenJobStream(const Client& client, const TrainingJob& job);

// Is told of each batch that the servers have applied from this trainer.
using ReportBatch = std::function<void(size_t rows, double summed_loss)>;

// Trains on the job's dataset until it ends. That and the model must exist.
void RunTrainer(const Client& client, const TrainingJob& job, const ReportBatch& report);

}  // namespace gradwell
