// A workload in which a lost or doubled update shows as a wrong integer.
#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "base/clock.h"
#include "gradwell/client.h"

namespace gradwell {

// How far some counters are from what they should be, in additions to single counters.
struct Audit {
  uint64_t updates = 0;  // Pushes that were acknowledged.
  uint64_t lost = 0;
  uint64_t doubled = 0;
};

// Adds 1 to each row of a dataset, pass after pass, for ever.
[[noreturn]] void CountForEver(const Client& client);
// Once those trainers are gone: finishes the pass that they were in, and checks every row.
Audit FinishCounting(const Client& client);

// Makes plain pushes on a thread of its own, and times each.
class TimedPusher {
 public:
  explicit TimedPusher(const Client& client);
  ~TimedPusher();

  // Throws what has ended the thread, if anything has.
  uint64_t pushes();
  // Stops, and checks the counters.
  Audit Finish();
  // After Finish(), in ascending order.
  const std::vector<Seconds>& times() const { return times_; }

 private:
  void Push();

  const Client client_;
  const Table table_;
  const Tensor tensor_;
  std::vector<int64_t> expected_;
  std::vector<Seconds> times_;
  std::atomic<uint64_t> pushes_ = 0;
  std::atomic<bool> stopping_ = false;
  std::shared_future<void> thread_;
};

}  // namespace gradwell
