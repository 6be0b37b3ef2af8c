#include "streams/log_watcher.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "streams/log_reading.h"

namespace gradwell {
namespace {

using Offsets = MessageLog::Offsets;

constexpr uint64_t kMostSegmentBatches = 256;
constexpr uint32_t kMostSegments = 4;  // In one look.
constexpr Seconds kBusyPause{0.15};
constexpr Seconds kIdlePause{0.4};
constexpr Seconds kTimeUntilIdle{10};

uint64_t CountRows(std::span<const Offsets> ranges) {
  uint64_t rows = 0;
  for (const Offsets& range : ranges) rows += range.end - range.first;
  return rows;
}

std::string PositionOf(MessageLog::Position known, std::span<const Offsets> backlog) {
  for (const Offsets& range : backlog) known[range.partition] = range.first;
  return EncodePosition(known);
}

}  // namespace

Cursor StartOfLog(MessageLog& log) {
  MessageLog::Position start = log.Start();
  for (const Offsets& held : HeldBy(log))
    CheckReaches(log, held, start.try_emplace(held.partition, held.first).first->second);
  return {{0, EncodePosition(start)}};
}

LogWatcher::Backlog LogWatcher::FindBacklog(const MessageLog::Position& position) {
  Backlog backlog = HeldBy(*log_);
  for (Offsets& held : backlog) {
    const auto known = position.find(held.partition);
    const uint64_t origin = known == position.end() && log_->CountsFromZero() ? 0 : held.first;
    const uint64_t next = known != position.end() ? known->second : origin;
    CheckReaches(*log_, held, next);
    if (next < held.first) expired_.push_back({held.partition, next, held.first});
    held.first = std::max(held.first, next);
  }
  return backlog;
}

// Reads ever more of each partition until it meets a message, so a gap of any size takes few reads.
// Returns the time of the oldest.
double LogWatcher::SkipToOldest(Backlog& backlog, const std::function<void()>& still_looking) {
  double oldest = SecondsSince1970();
  std::map<int32_t, Offsets*> open;
  for (Offsets& range : backlog) open[range.partition] = &range;
  for (uint64_t window = 16;; window *= 2) {
    std::erase_if(open, [](const auto& each) { return each.second->first == each.second->end; });
    if (open.empty()) return oldest;
    still_looking();
    Backlog probes;
    for (const auto& [partition, range] : open)
      probes.push_back({partition, range->first, std::min(range->first + window, range->end)});
    const LogReading reading = ReadRanges(*log_, probes);
    for (const Offsets& probe : probes) open.at(probe.partition)->first = probe.end;
    for (const MessageLog::Message& message : reading.messages) {
      const auto first = open.extract(message.partition);
      if (first) first.mapped()->first = message.offset;
      if (first && message.time > 0) oldest = std::min(oldest, message.time);
    }
    // The next look finds any that have expired further on.
    for (const Offsets& gone : reading.expired) {
      if (gone.end <= std::ranges::find(backlog, gone.partition, &Offsets::partition)->first)
        expired_.push_back(gone);
    }
  }
}

// Each partition gives the same share of its backlog, so all of them are about equally far behind.
// The smallest come first and are rounded up, so none waits for ever.
wire::Segment LogWatcher::Take(uint64_t rows, double time, Backlog& backlog) const {
  const uint64_t batches = DivideUp(rows, batching_.batch_size);
  const uint64_t per_task = batching_.batches_per_task != 0
                                ? std::min(batching_.batches_per_task, batches)
                                : std::clamp<uint64_t>(batches / 16, 4, 16);
  wire::Segment segment = SegmentOf(
      {.rows = rows, .batching = batching_, .task_rows = per_task * batching_.batch_size}, time);
  std::ranges::stable_sort(backlog, {}, [](const Offsets& each) { return each.end - each.first; });
  uint64_t behind = CountRows(backlog);
  std::map<int32_t, wire::OffsetRange> taken;
  for (Offsets& range : backlog) {
    const uint64_t own = range.end - range.first;
    if (own == 0 || rows == 0) continue;
    const auto fair = static_cast<uint64_t>(std::ceil(
        static_cast<double>(rows) * static_cast<double>(own) / static_cast<double>(behind)));
    behind -= own;
    const uint64_t count = std::clamp(fair, rows - std::min(rows, behind), std::min(rows, own));
    wire::OffsetRange& out = taken[range.partition];
    out.set_partition(range.partition);
    out.set_first(range.first);
    out.set_end(range.first += count);
    rows -= count;
  }
  for (auto& [partition, range] : taken) *segment.add_offsets() = std::move(range);
  return segment;
}

wire::Findings LogWatcher::Look(const wire::Look& look, const Cursor& cursor,
                                const std::function<void()>& still_looking) {
  constexpr size_t kMostBytes = 96 * kKiB;  // Before the last segment.
  const MessageLog::Position before = DecodePosition(cursor.at(0));
  const uint64_t most_rows = kMostSegmentBatches * batching_.batch_size;
  expired_.clear();
  Backlog backlog = FindBacklog(before);
  double time = SecondsSince1970() - look.waited();
  if (look.room() > 0 && CountRows(backlog) > most_rows)
    time = std::min(time, SkipToOldest(backlog, still_looking));

  wire::Findings findings;
  if (!expired_.empty()) {
    findings.add_accounts(AccountOfExpired(*log_, expired_));
    findings.set_set_aside(CountRows(expired_));
    Log(LogLevel::kWarning, "{}", findings.accounts(0));
  }
  const uint64_t unit = Seconds(look.waited()) >= max_wait_ ? 1 : batching_.batch_size;
  for (uint32_t room = std::min(look.room(), kMostSegments);
       room > 0 && CountRows(backlog) >= unit && findings.ByteSizeLong() < kMostBytes; --room) {
    const std::string position = PositionOf(before, backlog);
    *findings.add_segments() =
        Take(std::min(CountRows(backlog) / unit * unit, most_rows), time, backlog);
    findings.mutable_segments()->rbegin()->set_position(position);
  }
  findings.set_position(PositionOf(before, backlog));
  if (findings.position() != cursor.at(0)) AddPage(0, findings.position(), findings);

  const uint64_t left = CountRows(backlog);
  findings.set_waiting_rows(left);
  findings.set_has_more(left >= unit);
  findings.set_holds_back(left > 0 && left < unit);
  if (left > 0) findings.set_waiting_since(time);
  if (left > 0 || !findings.segments().empty()) last_busy_ = Clock::now();
  findings.set_pause((Since(last_busy_) < kTimeUntilIdle ? kBusyPause : kIdlePause).count());
  return findings;
}

}  // namespace gradwell
