#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "gradwell/client.h"
#include "models/job.h"

namespace gradwell {

// A built-in model's parameters in a cluster.
struct LiveModel {
  // Within Client::Initialize(). The rate falls to zero over the job's passes through `rows`.
  static void Create(const Client& client, const Job& job, std::span<const float> bias,
                     uint64_t rows);
  static LiveModel Open(const Client& client, const Schema& schema);

  void Save(const Schema& schema, const std::string& path) const;

  Tensor bias;
  Table weights;
  Table counts;
  std::optional<Table> factors;
};

// Is told of each batch once the servers have applied it.
using ReportBatch = std::function<void(size_t rows, double summed_loss)>;

// Trains on this trainer's share of every pass.
void RunTrainer(const Client& client, const Job& job, uint32_t trainer, const ReportBatch& report);

}  // namespace gradwell
