#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/running_mean.h"
#include "base/worker.h"
#include "gradwell/client.h"
#include "membership/membership.h"
#include "net/frame_stream.h"
#include "wire/usage.h"

namespace gradwell {

// Tells the active master what a client has logged and trained, from a thread that starts with the
// first news. No caller waits for that, and a report that cannot be sent is kept for the next
// master. Thread-safe.
class Reporter {
 public:
  // With no membership it only checks what it is given.
  explicit Reporter(const Membership* membership) : membership_(membership) {}
  ~Reporter() { Close(); }
  // Sends what is left, if the master takes it at once, and then no more. It is for one thread.
  void Close();

  // Throws InvalidArgument, and takes none of them, for a bad name or one too many.
  void Log(const LoggedValues& values);
  void CountRows(uint64_t rows);

 private:
  void Start();
  void Report(Waiter waiter);
  wire::TrainerReport TakeReport();

  const Membership* membership_;
  std::mutex mutex_;
  bool is_closed_ = false;
  std::map<std::string, RunningMean> values_;
  uint64_t total_rows_ = 0;
  uint64_t reported_rows_ = 0;
  Clock::time_point reported_at_ = Clock::now();

  // The thread's own.
  std::optional<FrameStream> stream_;
  Revision tenure_{};
  std::optional<Worker> worker_;
};

}  // namespace gradwell
