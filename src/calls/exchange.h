#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/ids.h"
#include "calls/plan.h"
#include "calls/routing.h"
#include "wire/messages.pb.h"
#include "wire/pieces.h"

namespace gradwell {

// One of a task's batches, in place of the next update of the client's own stream.
struct TaskUpdate {
  const wire::TaskStream* stream = nullptr;
  uint64_t batch = 0;
  Generation generation{};  // Of its grant.
};

// The answers to a plan's DESCRIBE parts. A parameter that does not exist has none.
using Descriptions = std::map<ParameterKey, wire::Description>;

// Carries plans out over one stream of updates: what to send on each route, what each reply means,
// and what to send again when a connection breaks. It does no I/O.
//
// A resent write has the same stream, number and position as before, which is how the shard knows
// not to apply it twice.
class Exchange {
 public:
  // A frame is closed once its parts weigh this much. The server then works on one frame while the
  // next is on its way. Smaller frames cost more in system calls, and larger ones overlap less.
  static constexpr size_t kFrameWeight = kMiB;

  // The routing and the plan must outlive their use.
  Exchange(const Routing& routing, Plan& plan, StreamId stream, size_t frame_weight = kFrameWeight);

  // Starts on the plan. `now` is in microseconds, by a clock that other hosts roughly share.
  void Begin(const TaskUpdate& task, uint64_t now);
  // Every request from now on names these, which must live as long.
  void Name(std::span<const wire::Round> rounds) { rounds_ = rounds; }
  // Gives up a plan that is unfinished. Shards may be anywhere in it, so a new stream follows.
  void Abandon(StreamId new_stream);

  // Takes every part for unsent, since the shards that acknowledged them have been rewound.
  void Restart();

  StreamId stream() const { return stream_; }
  // Of the stream's latest update at the shard.
  uint64_t number(ShardId shard) const { return shards_[Number(shard)].number; }
  bool done() const { return unfinished_shards_ == 0; }
  // Whether the route has another frame, and room for it.
  bool CanSend(uint32_t route) const;
  bool AwaitsReply(uint32_t route) const;
  // For messages: the first of the route's shards that is not finished.
  ShardId AwaitedOn(uint32_t route) const;
  bool sent_write() const { return sent_write_; }
  bool applied() const { return applied_; }

  // Fills in the route's next frame, if it can send one.
  bool NextRequest(uint32_t route, wire::Request& request, wire::Pieces& payload);
  // Takes the message of the route's next reply, and says where its payload goes. Throws
  // wire::Refused or wire::ProtocolError.
  void OnReply(uint32_t route, const wire::Reply& reply, size_t payload_bytes,
               wire::Pieces& destinations);
  // That payload has arrived.
  void OnReplyComplete(uint32_t route);
  // Starts over from the first unacknowledged part of each shard. Routes that awaited a reply need
  // new connections.
  void Reroute(const Routing& routing);

  const Descriptions& descriptions() const { return descriptions_; }

 private:
  struct ShardProgress {
    uint64_t number = 0;  // Of the stream's latest update at this shard.
    bool unprepared = false;
    // Counts of the plan's parts.
    size_t total = 0;
    size_t writes_end = 0;  // Just past the last write.
    size_t sent = 0;
    size_t acknowledged = 0;

    bool has_unsent() const { return unprepared || sent < total; }
  };
  // A section that is on its way: parts from `acknowledged` up to `end`.
  struct SentSection {
    ShardId shard;
    size_t end;
    size_t bytes;
    bool ends_frame = false;
  };
  struct RouteProgress {
    size_t next_shard = 0;  // In the route's list; those before it are sent whole.
    std::vector<SentSection> sent;
    size_t first_unanswered = 0;
    size_t unanswered_bytes = 0;
  };

  void Prepare(ShardId shard);
  void StartSection(ShardId shard, wire::Section& section) const;
  // Adds parts until the shard has no more or `weight` is that of a full frame.
  SentSection AddSection(ShardId shard, wire::Request& request, wire::Pieces& payload,
                         size_t& weight);

  const Routing* routing_;
  Plan* plan_;
  StreamId stream_;
  size_t frame_weight_;
  uint64_t stamp_ = 0;
  TaskUpdate task_;
  std::span<const wire::Round> rounds_;
  std::vector<ShardProgress> shards_;
  std::vector<RouteProgress> routes_;
  size_t unfinished_shards_ = 0;
  bool sent_write_ = false;
  bool applied_ = false;
  Descriptions descriptions_;
};

}  // namespace gradwell
