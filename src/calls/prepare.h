// What a client does before it first writes to a parameter, and again for each dataset and after
// each rewind: it brings the settings of its code into force, and tells the catalogue who trains
// the parameter.
//
// The catalogue shard decides between trainers, by the settings' version. Every trainer then tells
// the other shards too, since the one that made a change may have died halfway.
#pragma once

#include <span>
#include <string_view>

#include "calls/call.h"

namespace gradwell {

// The extension whose batch is about to be pushed.
struct TrainedDataset {
  std::string_view name;
  DatasetId id;
  uint64_t serial;
  uint64_t steps;                              // In all passes.
  const std::function<void()>* still_working;  // Runs while the call waits.
};

// Each costs no round trip once it has been done. They throw InvalidArgument if a live trainer has
// other settings, or if the dataset would be trained at a rate of zero.
void PrepareToWrite(ClusterConnection& connection, std::span<const OpenParameter* const> parameters,
                    const TrainedDataset* dataset = nullptr);
void PrepareToWrite(ClusterConnection& connection, const Operands& operands,
                    const TrainedDataset* dataset = nullptr);

// The rate that this client's pushes to the parameter get.
Schedule RateInForce(const OpenParameter& parameter);

// Both prepare, and then make the call. The update has no batch.
void RunUpdate(ClusterConnection& connection, const Operands& operands);
void SetRates(ClusterConnection& connection, const Rates& rates,
              std::optional<uint64_t> scheduler_step = {});

}  // namespace gradwell
