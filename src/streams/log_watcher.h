#pragma once

#include <memory>
#include <vector>

#include "base/clock.h"
#include "gradwell/message_log.h"
#include "streams/watcher.h"

namespace gradwell {

// The cursor of a stream that is being created.
Cursor StartOfLog(MessageLog& log);

// Cuts ranges of offsets into segments by arithmetic, so it reads next to nothing itself.
class LogWatcher final : public Watcher {
 public:
  LogWatcher(std::shared_ptr<MessageLog> log, const Batching& batching, Seconds max_wait)
      : log_(std::move(log)), batching_(batching), max_wait_(max_wait) {}

  wire::Findings Look(const wire::Look& look, const Cursor& cursor,
                      const std::function<void()>& still_looking) override;

 private:
  using Backlog = std::vector<MessageLog::Offsets>;

  Backlog FindBacklog(const MessageLog::Position& position);
  double SkipToOldest(Backlog& backlog, const std::function<void()>& still_looking);
  wire::Segment Take(uint64_t rows, double time, Backlog& backlog) const;

  const std::shared_ptr<MessageLog> log_;
  const Batching batching_;
  const Seconds max_wait_;
  Backlog expired_;  // As this look has found.
  Clock::time_point last_busy_ = Clock::now();
};

}  // namespace gradwell
