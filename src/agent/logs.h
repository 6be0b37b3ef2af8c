// Each agent keeps what a job's processes write on its own machine, and any agent can gather it
// all.
#pragma once

#include <string>
#include <vector>

#include "agent/fleet.h"
#include "agent/home.h"

namespace gradwell {

// For one thread.
class LogWriter {
 public:
  static constexpr uint64_t kMaxBytes = 1024 * kMiB;

  explicit LogWriter(const std::string& path);

  // A full disk loses lines, and does not stop the job.
  void Add(std::string_view line);

 private:
  Descriptor fd_;
  uint64_t size_ = 0;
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
