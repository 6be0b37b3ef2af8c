#pragma once

#include <deque>
#include <optional>

#include "chain/log_entry.h"

namespace gradwell {

// The stable updates that a chain's tail keeps for an absentee.
class Backlog {
 public:
  // The next entry follows the update that has this number.
  Backlog(uint64_t start, size_t max_bytes) : start_(start), max_bytes_(max_bytes) {}

  // Returns false if it is now too large to be kept.
  bool Add(LogEntry entry);
  // The chain may have another head from this update on. The absentee may have later ones from the
  // last head, which the chain never got.
  void NoteNewHead(uint64_t applied) { common_ = std::min(common_, applied); }
  // Takes out the updates that a copy lacks. Nothing if they would not make it the same as this
  // one.
  std::optional<std::deque<LogEntry>> TakeAfter(uint64_t applied);

 private:
  uint64_t start_;
  uint64_t common_ = UINT64_MAX;
  std::deque<LogEntry> entries_;
  size_t bytes_ = 0;
  size_t max_bytes_;
};

}  // namespace gradwell
