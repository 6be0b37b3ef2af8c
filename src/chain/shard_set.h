#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <vector>

#include "chain/replica.h"
#include "chain/shard_snapshots.h"

namespace gradwell {

// The shards that one reactor holds. No other thread touches them, so they need no locks. Messages
// and time go in, and messages come out. Whatever takes a message throws wire::ProtocolError if it
// is malformed.
class ShardSet {
 public:
  // What a reply waits for.
  using Receipts = std::vector<Replica::Receipt>;

  ShardSet(uint32_t shard_count, Copy self, MemoryPool& pool, const ChainOptions& options = {});
  ShardSet(const ShardSet&) = delete;
  ShardSet& operator=(const ShardSet&) = delete;

  void Follow(const std::vector<Chain>& chains);
  Retired TakeRetired() { return std::exchange(retired_, {}); }

  // Until this is true the request should wait, so that the logs stay bounded and checkpoints end.
  bool HasRoomFor(const wire::Request& request) const;
  // Runs a client's request and leaves its reply, which may be a refusal, in `answers`. That may be
  // sent once the receipts are stable. If they are void, the client must ask again.
  void Execute(const wire::Request& request, const SharedPayload& payload, Answers& answers,
               Moment moment, Receipts& receipts);
  Replica::Verdict Check(const Receipts& receipts) const;

  // Both name to the fetch the rows on disk that Execute() or OnSteps() would need.
  void Want(const wire::Request& request, Bytes payload, Fetch& fetch);
  void Want(const wire::Steps& steps, Bytes payload, Fetch& fetch);
  Fetcher* fetcher() const { return options_.fetcher; }

  // Toward the reactors that hold the next copies. Each Next returns false if there is nothing to
  // send.
  std::set<Copy> Successors();
  bool NextSteps(const Copy& successor, StepFrame& frame);
  void OnAcks(const wire::Acks& acks);
  void OnDisconnect(const Copy& successor);

  // Toward those that hold the copies before.
  void OnSteps(UpstreamId from, const wire::Steps& steps, const SharedPayload& payload,
               Clock::time_point now);
  bool NextAcks(UpstreamId to, wire::Acks& acks);

  // Toward the files of checkpoints. A restore's loads are each to be answered at their Replica.
  ShardSnapshots& snapshots() { return snapshots_; }
  Replica& At(uint32_t shard);
  // A load has read some more.
  void NoteLoadProgress() { load_stall_ = {}; }

  // To be called several times in the failover time.
  void Tick(const Moment& moment);
  wire::ServerStatus Status() const;
  wire::Heartbeat Heartbeat() const;
  size_t shard_count() const { return replicas_.size(); }
  const std::vector<Replica*>& held() const { return held_; }

 private:
  bool HasStalled(Clock::time_point now) const {
    return now - last_tick_.value_or(now) > 0.75 * options_.failover;
  }

  static Bytes TakePayloadOf(const wire::Step& step, Bytes& payload);

  const ChainOptions options_;
  const MemoryPool* pool_;
  Retired retired_;
  std::deque<Replica> replicas_;
  std::vector<Replica*> held_;
  ShardSnapshots snapshots_{replicas_, *pool_, options_};
  Seconds load_stall_{0};
  size_t first_to_send_ = 0;
  std::optional<Clock::time_point> last_tick_;
  // After a stall, the time by which a new placement would have come.
  Clock::time_point wary_until_;
};

}  // namespace gradwell
