// A stream: events arrive in a log that has gaps, outages and a partition that comes late. Trainers
// count them, and stop the stream once all are counted.
#pragma once

#include <optional>
#include <vector>

#include "gradwell/client.h"
#include "simulator/world.h"

namespace gradwell::sim {

class Events {
 public:
  // A poison is an event on which every trainer exits.
  Events(World& world, bool may_have_poison);

  void Train(const Client& client);
  // Throws Violation.
  void Audit(const Client& client) const;

 private:
  struct Event {
    int32_t partition;
    uint64_t offset;
    Seconds arrival;  // After the first trainer has come to the stream.
  };
  class Source;

  bool IsCounted(const Client& client);
  // The first event that does not have the count that it is to have, with the count that it has.
  std::optional<std::pair<uint64_t, float>> FindMiscounted(const Client& client) const;

  World* world_;
  DatasetOptions options_;
  std::vector<Event> events_;
  std::optional<uint64_t> poison_;
  std::optional<Clock::time_point> start_;
  // Since when an event has been the first that lacks its count, in one generation.
  std::optional<std::pair<std::pair<uint64_t, Generation>, Clock::time_point>> short_since_;
};

}  // namespace gradwell::sim
