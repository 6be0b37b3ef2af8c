#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "chain/backlog.h"
#include "chain/options.h"
#include "records/placement.h"
#include "shard/snapshot.h"

namespace gradwell {

// Collects one frame of steps, from all shards that go to one reactor.
struct StepFrame {
  wire::Steps steps;
  wire::Pieces payload;
  size_t message_bytes = 0;

  void Clear();
};

// One member's dealings with the next: the updates that the rest of the chain has not acknowledged,
// and what a joiner needs to catch up. It has no I/O or clock.
class Downstream {
 public:
  enum class Peer { kMember, kJoiner, kAbsentee };

  Downstream(ShardId shard, const ChainOptions& options) : shard_(shard), options_(&options) {}

  void Reset(uint64_t applied);
  void Follow(Epoch epoch, std::optional<Copy> successor, Peer peer);

  const std::optional<Copy>& successor() const { return successor_; }
  // Updates so far, and those of them that every member after this one has too.
  uint64_t applied() const { return stable_ + log_.size(); }
  uint64_t stable() const;
  // When the latest stable update was logged, and the latest of all.
  Clock::time_point heard() const { return heard_; }
  Clock::time_point last_logged() const { return log_.empty() ? heard_ : log_.back().logged; }
  bool full() const { return log_bytes_ >= options_->max_log_bytes; }
  // Its admission may remove the only other copy, so this also says that it still answers.
  bool joiner_caught_up() const {
    return caught_up_ && state_ == State::kOpen && stalled_ < options_->lease / 2;
  }
  // For how long the successor has owed an answer.
  Seconds stalled() const { return std::max(stalled_, unopened_); }

  // Whether an update is stable only once the successor has acknowledged it.
  bool waits() const;
  // For a tail whose chain has an absentee.
  std::optional<Backlog>& backlog() { return backlog_; }
  bool can_resume() const { return backlog_ || resumes_until_ || caught_up_; }

  // Whether it needs each update's entry.
  bool logs() const { return backlog_ || waits(); }
  // Each counts one update. The first is for when it does not.
  void Count() { ++stable_; }
  void Append(LogEntry entry, const std::vector<Eviction>& evictions = {});

  // Adds what is ready to be sent. The frame must leave before anything else changes.
  void AddSteps(StepFrame& frame);
  // Throws wire::ProtocolError if the successor is not where a member must be.
  void OnAck(const wire::Ack& ack, const Shard& shard);
  void OnDisconnect() { Close(); }
  void Tick(Seconds elapsed);

 private:
  enum class State { kClosed, kOpening, kOpen };

  wire::Step& AddStep(StepFrame& frame, uint64_t sequence, size_t bytes) const;
  bool AddUpdates(StepFrame& frame);
  void AddChunk(StepFrame& frame);
  void AddEviction(StepFrame& frame, const Eviction& eviction);
  // Returns whether the absentee can catch up from there.
  bool Resume(uint64_t applied);
  void Close();
  void EndSnapshot();
  void StabilizeThrough(uint64_t sequence);

  ShardId shard_;
  const ChainOptions* options_;
  Epoch epoch_{};
  std::optional<Copy> successor_;
  Peer peer_ = Peer::kMember;
  bool caught_up_ = false;

  uint64_t stable_ = 0;
  std::deque<LogEntry> log_;
  size_t log_bytes_ = 0;
  Clock::time_point heard_;

  std::optional<Backlog> backlog_;
  std::optional<uint64_t> resumes_until_;  // The absentee has caught up when this is stable.

  State state_ = State::kClosed;
  uint64_t session_ = 0;
  uint64_t sent_ = 0;
  size_t steps_sent_ = 0;  // Of the entry after those: its update, and then its evictions.
  std::optional<SnapshotWriter> snapshot_;
  Buffer chunk_bytes_;
  uint64_t chunks_sent_ = 0;
  uint64_t chunks_taken_ = 0;
  Seconds stalled_{0};
  // Since the successor last opened a session. Unlike the other, it runs on through new epochs,
  // which a repair that keeps failing further down may start more often than once in a lease.
  Seconds unopened_{0};
};

}  // namespace gradwell
