// Each agent keeps what a job's processes write on its own machine, and any agent can gather it
// all.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "agent/fleet.h"
#include "agent/home.h"
#include "base/output_queue.h"

namespace gradwell {

// No call waits for the disk. A disk that is full or stuck loses lines, and does not stop the job.
// For one thread.
class LogWriter {
 public:
  static constexpr uint64_t kMaxBytes = 1024 * kMiB;

  explicit LogWriter(const std::string& path);

  void Add(std::string_view line);
  const OutputQueue& queue() const { return queue_; }

 private:
  // The queue's thread adds what the file held before.
  std::shared_ptr<std::atomic<uint64_t>> size_ = std::make_shared<std::atomic<uint64_t>>(0);
  OutputQueue queue_;
};

// The next whole lines, up to a few megabytes. Nothing if there is no such log.
std::string ReadLog(const std::string& path, uint64_t offset);

struct LogPage {
  std::string text;
  std::string cursor;                // Where the next page starts.
  std::vector<std::string> missing;  // Hosts whose lines cannot be had now.
  bool ended = false;                // The job is over, and there is no more to be had.
};

// The job must have been read before, so that it is not taken for over too soon. An empty cursor
// is the start. Throws InvalidArgument for one that no page gave.
LogPage GatherLogs(const Job& job, const std::string& cursor, const Home& home, const Fleet& fleet,
                   Waiter& waiter);

}  // namespace gradwell
