#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "gradwell/dataset.h"

namespace gradwell {

const char* ConsistencyName(Consistency consistency);
// Throws InvalidArgument.
Consistency ConsistencyNamed(std::string_view name);

// A consistency mode with its numbers. Those that the mode does not use are 0.
struct Pacing {
  static constexpr uint32_t kMaxRoundSize = 1024;
  static constexpr uint32_t kMaxStaleness = 1024;

  Consistency consistency = Consistency::kAsync;
  uint32_t round_size = 0;
  uint32_t staleness = 0;

  // Both throw InvalidArgument.
  static Pacing Of(Consistency consistency, uint32_t round_size, uint32_t staleness);
  static Pacing Of(const DatasetOptions& options) {
    return Of(options.consistency, options.round_size, options.staleness);
  }

  bool has_rounds() const { return consistency != Consistency::kAsync; }
  bool is_sync() const { return consistency == Consistency::kSync; }
  // "consistency sync, round_size 4".
  std::string Describe() const;

  bool operator==(const Pacing&) const = default;
};

}  // namespace gradwell
