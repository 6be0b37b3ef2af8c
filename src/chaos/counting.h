// A workload in which a lost or doubled update shows as a wrong integer.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <vector>

#include "base/clock.h"
#include "base/pacing.h"
#include "base/random.h"
#include "gradwell/client.h"

namespace gradwell {

// How far some counters are from what they should be, in additions to single counters.
struct Audit {
  uint64_t updates = 0;  // Pushes that were acknowledged.
  uint64_t lost = 0;
  uint64_t doubled = 0;
  uint64_t out_of_step = 0;  // Batches of sync that were trained on another round's weights.
};

// Makes what the counters use, so that a checkpoint can hold it before they start.
void PrepareCounting(const Client& client, const Pacing& pacing);
// Adds 1 to each row of a dataset, pass after pass, for ever.
[[noreturn]] void CountForEver(const Client& client);
// Once those trainers are gone: finishes the pass that they were in, and checks every row.
Audit FinishCounting(const Client& client);

// Makes plain pushes on a thread of its own, and times each.
class TimedPusher {
 public:
  // Where they are expected, it asks for checkpoints now and then. When it is told of a loss, it
  // checks that the counters are between the last of those and its own count, and goes on from
  // them.
  enum class Rewinds { kNone, kExpected };

  TimedPusher(std::function<Client()> connect, Rewinds rewinds);
  ~TimedPusher();

  // Throws what has ended the thread, if anything has.
  uint64_t pushes();
  // Stops, and checks the counters.
  Audit Finish();
  // After Finish(), in ascending order.
  const std::vector<Seconds>& times() const { return times_; }

  uint64_t losses() const { return losses_; }

 private:
  struct Handles {
    explicit Handles(Client connected);

    Client client;
    Table table;
    Tensor tensor;
  };
  // The table's rows, and then the tensor's elements.
  using Counts = std::vector<int64_t>;

  void KeepPushing();
  void Push();
  void Checkpoint();
  void Recover();
  Counts Pull() const;

  const std::function<Client()> connect_;
  const Rewinds rewinds_;
  Handles handles_;
  Random random_{1};
  Counts expected_;
  Counts checkpointed_;
  Audit audit_;
  uint64_t losses_ = 0;
  std::vector<Seconds> times_;
  std::atomic<uint64_t> pushes_ = 0;
  std::atomic<bool> stopping_ = false;
  std::shared_future<void> thread_;
};

}  // namespace gradwell
