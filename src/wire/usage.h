#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/clock.h"
#include "wire/usage.pb.h"

namespace gradwell::wire {

// How often the master hears from each reactor and each trainer.
constexpr Seconds kUsageInterval{1};

// In seconds.
inline constexpr std::array kLatencyBounds = {1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01,
                                              0.03, 0.1,  0.3,  1.0,  3.0,  10.0};

// These keep both messages within a frame.
constexpr size_t kMaxReportedTables = 256;
constexpr size_t kMaxReportedReplicas = 64;
constexpr size_t kMaxLoggedValues = 256;
constexpr size_t kMaxValueNameBytes = 128;

// The place among Usage::Requests' counts of a request that took so long.
size_t LatencyBucketOf(Seconds time);
uint64_t CountOf(const Usage::Requests& requests);

std::string DescribeClamping(const Usage::Table& table);

// Makes `sum` the usage of both together. Ages add up too.
void AddUsage(const Usage& usage, Usage& sum);

}  // namespace gradwell::wire
