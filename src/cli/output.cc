#include "cli/output.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <sstream>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/log_format.h"
#include "base/standard_streams.h"

namespace gradwell {
namespace {

bool has_queued_results = false;

[[noreturn]] void FailToWrite(int error = errno) {
  FailWithErrno(error, "cannot write to standard output");
}

// Waits a moment, and returns whether neither stream is worth waiting for any longer.
bool FlushQueues(Seconds patience) {
  return std::ranges::all_of(std::array{StandardStream::kOutput, StandardStream::kError},
                             [&](StandardStream stream) {
                               const OutputQueue* queue = QueueOf(stream);
                               return queue == nullptr || queue->Flush(Seconds(0.1), patience);
                             });
}

}  // namespace

void WriteResult(std::string_view text) {
  if (OutputQueue* queue = QueueOf(StandardStream::kOutput)) {
    has_queued_results = true;
    return queue->Write(text);
  }
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) FailToWrite();
}

void FlushResults() {
  if (std::fflush(stdout) != 0) FailToWrite();
}

void FinishResults() {
  FlushResults();
  while (!FlushQueues(Seconds::max())) ThrowIfInterrupted();
  if (!has_queued_results) return;
  if (const int error = QueueOf(StandardStream::kOutput)->error()) FailToWrite(error);
}

void FinishOutputAfterFailure() {
  while (!FlushQueues(OutputQueue::kStallTime) && !TakeInterrupt()) {
  }
}

void FinishOutputAfterSignal() {
  constexpr Seconds kPatience{2};
  constexpr Seconds kLongest{10};
  const Clock::time_point start = Clock::now();
  while (!FlushQueues(kPatience) && Since(start) < kLongest) {
  }
}

void PrintNow(std::string_view line) {
  Print("{}\n", line);
  FlushResults();
}

void Say(std::string_view lines) {
  if (GetLogLevel() <= LogLevel::kInfo) SayAnyway(lines);
}

void SayAnyway(std::string_view lines) {
  std::string text(lines);
  if (GetLogFormat() == LogFormat::kJson) {
    std::istringstream stream(std::exchange(text, {}));
    for (std::string line; std::getline(stream, line);)
      text += JsonLogLine(LogLevel::kInfo, line) + "\n";
  }
  WriteTo(StandardStream::kError, text);
}

}  // namespace gradwell
