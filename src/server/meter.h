#pragma once

#include <array>
#include <map>
#include <mutex>

#include "chain/shard_set.h"
#include "http/metrics.h"
#include "wire/usage.h"

namespace gradwell {

// Where a server's reactors leave their usage, so that no reader waits for a reactor. Thread-safe.
class UsageBoard {
 public:
  void Post(uint32_t reactor, const wire::Usage& usage);
  void Measure(Metrics& metrics) const;

 private:
  mutable std::mutex mutex_;
  std::map<uint32_t, wire::Usage> reactors_;
};

// Counts what one reactor does. For that reactor's thread alone.
class ReactorMeter {
 public:
  // Of one request, until its reply has left.
  struct Ticket {
    Clock::time_point start;
    bool writes = false;
  };

  // The pool must outlive this.
  ReactorMeter(const MemoryPool& pool, size_t memory_limit_bytes);

  // For a request that has been run.
  Ticket Count(const wire::Request& request, size_t payload_bytes, Answers& answers,
               Clock::time_point start);
  void Finish(const Ticket& ticket);

  const wire::Usage& Read(const ShardSet& shards);

 private:
  struct Requests {
    std::array<uint64_t, wire::kLatencyBounds.size() + 1> counts{};
    Seconds time{};
    uint64_t rows = 0;

    void CopyTo(wire::Usage::Requests& out) const;
  };

  void TakeInventory(const ShardSet& shards);

  const MemoryPool* pool_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_inventory_;
  Requests pulls_;
  Requests pushes_;
  wire::Usage usage_;
  std::set<ParameterKey> clamping_;  // The tables that it has warned of.
};

}  // namespace gradwell
