#pragma once

#include <memory>
#include <optional>
#include <string>

#include "datasets/batch_cutter.h"
#include "gradwell/message_log.h"
#include "streams/file_intake.h"
#include "wire/tasks.pb.h"

namespace gradwell {

// How one trainer reaches a stream's source. None of it is stored.
struct Following {
  std::shared_ptr<MessageLog> log;  // Null for files.
  FileReading files;
  Seconds max_wait{0};
  std::optional<Seconds> settle;
};

// A trainer's side of a stream's source: it looks there when the master asks, and reads segments.
class Follower {
 public:
  // Without a way to the source, it can only take part in stopping the stream.
  Follower(std::shared_ptr<const StoredDataset> stream, std::optional<Following> following);

  // Says what this trainer can do, and what it has.
  void Prepare(wire::TaskAsk& ask, Generation generation) const;
  // Returns nothing if the master has more of the cursor to send first. A source that cannot be
  // read for now gives findings with that trouble.
  std::optional<wire::Findings> Look(const wire::Look& look,
                                     const std::function<void()>& still_looking);
  void NoteTrained(const std::string& position);
  // Logs it, unless it has just been logged.
  void WarnOfTrouble(const std::string& trouble);

  std::shared_ptr<const StoredDataset> SegmentOf(const wire::TaskAnswer& grant);
  std::unique_ptr<Cutter> NewCutter(std::shared_ptr<const StoredDataset> segment,
                                    size_t memory_bytes) const;

 private:
  const std::shared_ptr<const StoredDataset> stream_;
  const std::optional<Following> following_;
  std::unique_ptr<Watcher> watcher_;
  Cursor cursor_;
  std::shared_ptr<const StoredDataset> segment_;  // The last that was granted.
  Generation segment_generation_{};
  std::string noted_position_;
  std::optional<Clock::time_point> warned_at_;
};

}  // namespace gradwell
