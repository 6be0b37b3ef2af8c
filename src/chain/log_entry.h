#pragma once

#include <memory>
#include <vector>

#include "base/clock.h"
#include "shard/shard.h"
#include "wire/frame.h"

namespace gradwell {

// A frame's payload, kept for as long as updates in it are on their way down a chain.
using SharedPayload = std::shared_ptr<const Buffer>;

// One update as the head ran it, so that every member can run the same.
struct LogEntry {
  wire::Request update;
  SharedPayload owner;
  std::vector<Bytes> inputs;  // For each part.
  Clock::time_point logged;
  std::vector<Eviction> evictions;  // For a joiner that cannot work them out yet, one chunk each.

  size_t padded_bytes() const {
    size_t bytes = 0;
    for (const Bytes input : inputs) bytes += wire::Padded(input.size());
    return bytes;
  }
  // What it counts for in a log, so that entries with no payload are bounded too.
  size_t weight() const { return kKiB + padded_bytes(); }
};

}  // namespace gradwell
