#include "calls/exchange.h"

#include <algorithm>

#include "base/fail.h"
#include "wire/frame.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

// Bytes on their way along one route, in both directions. More than this only waits in socket
// buffers, where it falls out of the cache.
constexpr size_t kWindowBytes = 3 * kMiB;

// Roughly the part's work, in bytes of a tensor. The floor keeps the message within its limit.
size_t WeightOf(const PlannedPart& part) {
  constexpr size_t kRowCostFactor = 6;  // Rows are fetched from all over memory.
  constexpr size_t kPlainFloor = kKiB;
  constexpr size_t kSettingsFloor = 64 * kKiB;
  constexpr size_t kDetailsFactor = 16;
  const size_t bytes = part.bytes();
  if (part.action == wire::DECLARE || part.action == wire::DESCRIBE) return kSettingsFloor;
  if (part.details != nullptr) return kPlainFloor + kDetailsFactor * part.details->ByteSizeLong();
  return std::max(part.rows > 0 ? kRowCostFactor * bytes : bytes, kPlainFloor);
}

void Encode(const PlannedPart& planned, wire::Part& part, wire::Pieces& payload) {
  part.set_action(planned.action);
  part.set_parameter(Number(planned.target.key));
  part.set_block(planned.block);
  part.set_rows(planned.rows);
  part.set_sent_bytes(static_cast<uint32_t>(planned.sent_bytes()));
  part.set_reply_bytes(static_cast<uint32_t>(planned.reply_bytes()));
  part.set_term(Number(planned.target.term));
  part.set_bfloat16(planned.bfloat16);
  part.set_whole(planned.whole);
  part.set_from_lookup(planned.from_lookup);
  part.set_tables(planned.tables);
  if (planned.action == wire::DECLARE) wire::Encode(*planned.target.spec, *part.mutable_spec());
  if (planned.details != nullptr) *part.mutable_details() = *planned.details;
  payload.Add(planned.ids);
  payload.AddSource(planned.values);
  if (planned.action != wire::PULL) payload.AddSource(planned.slices);
}

// Such a pair stays in one frame, however full, so that the block is read while it is in the cache.
bool PullsWhatWasPushed(const PlannedPart& first, const PlannedPart& second) {
  return first.action == wire::PUSH && second.action == wire::PULL && second.rows == 0 &&
         first.target.key == second.target.key;
}

// The index just past the last write.
size_t EndOfWrites(std::span<const PlannedPart> parts) {
  size_t end = parts.size();
  while (end > 0 && !wire::IsWrite(parts[end - 1].action)) --end;
  return end;
}

}  // namespace

Exchange::Exchange(const Routing& routing, Plan& plan, StreamId stream, size_t frame_weight)
    : routing_(&routing),
      plan_(&plan),
      stream_(stream),
      frame_weight_(frame_weight),
      shards_(routing.shard_count()),
      routes_(routing.route_count()) {}

void Exchange::Begin(const TaskUpdate& task, uint64_t now) {
  task_ = task;
  stamp_ = std::max(stamp_ + 1, now);
  applied_ = false;
  unfinished_shards_ = 0;
  sent_write_ = false;
  descriptions_.clear();
  for (uint32_t shard = 0; shard < shards_.size(); ++shard) {
    shards_[shard] = {.number = shards_[shard].number,
                      .unprepared = plan_->Involves(ShardId{shard})};
    if (shards_[shard].unprepared) ++unfinished_shards_;
  }
  Reroute(*routing_);
}

void Exchange::Abandon(StreamId new_stream) {
  stream_ = new_stream;
  std::fill(shards_.begin(), shards_.end(), ShardProgress{});
}

void Exchange::Restart() {
  unfinished_shards_ = 0;
  applied_ = false;
  descriptions_.clear();
  for (ShardProgress& shard : shards_) {
    shard.acknowledged = 0;
    if (shard.unprepared || shard.total > 0) ++unfinished_shards_;
  }
  Reroute(*routing_);
}

bool Exchange::CanSend(uint32_t route) const {
  if (routes_[route].unanswered_bytes >= kWindowBytes) return false;
  const std::vector<ShardId>& shards = routing_->shards_of_route[route];
  return std::any_of(shards.begin() + static_cast<ptrdiff_t>(routes_[route].next_shard),
                     shards.end(),
                     [&](ShardId shard) { return shards_[Number(shard)].has_unsent(); });
}

bool Exchange::AwaitsReply(uint32_t route) const {
  return routes_[route].first_unanswered < routes_[route].sent.size();
}

void Exchange::Prepare(ShardId shard) {
  const std::span<const PlannedPart> parts = plan_->Prepare(shard);
  ShardProgress& progress = shards_[Number(shard)];
  progress = {.number = progress.number, .total = parts.size(), .writes_end = EndOfWrites(parts)};
  if (progress.writes_end > 0 && task_.stream == nullptr) ++progress.number;
}

void Exchange::StartSection(ShardId shard, wire::Section& section) const {
  const ShardProgress& progress = shards_[Number(shard)];
  section.set_shard(Number(shard));
  section.set_epoch(Number(routing_->epochs[Number(shard)]));
  if (progress.sent >= progress.writes_end) return;
  section.set_number(task_.stream != nullptr ? task_.batch : progress.number);
  const std::span<const PlannedPart> before = plan_->parts(shard).first(progress.sent);
  if (const size_t end = EndOfWrites(before); end > 0) {
    section.set_from_parameter(Number(before[end - 1].target.key));
    section.set_from_block(uint64_t{before[end - 1].block} + 1);
  }
}

Exchange::SentSection Exchange::AddSection(ShardId shard, wire::Request& request,
                                           wire::Pieces& payload, size_t& weight) {
  ShardProgress& at = shards_[Number(shard)];
  if (at.unprepared) Prepare(shard);
  const std::span<const PlannedPart> parts = plan_->parts(shard);
  wire::Section& section = *request.add_sections();
  StartSection(shard, section);
  size_t bytes = 0;
  do {
    bytes += parts[at.sent].bytes();
    weight += WeightOf(parts[at.sent]);
    Encode(parts[at.sent++], *section.add_parts(), payload);
  } while (at.has_unsent() &&
           (weight < frame_weight_ || PullsWhatWasPushed(parts[at.sent - 1], parts[at.sent])));
  if (section.number() != 0) {
    section.set_ends_update(at.sent >= at.writes_end);
    sent_write_ = true;
  }
  return {shard, at.sent, bytes};
}

bool Exchange::NextRequest(uint32_t route, wire::Request& request, wire::Pieces& payload) {
  if (!CanSend(route)) return false;
  RouteProgress& progress = routes_[route];
  const std::vector<ShardId>& shards = routing_->shards_of_route[route];
  request.Clear();
  if (task_.stream != nullptr) {
    *request.mutable_task() = *task_.stream;
  } else {
    request.set_stream(Number(stream_));
    request.set_stamp(stamp_);
  }
  request.mutable_rounds()->Add(rounds_.begin(), rounds_.end());
  request.set_is_scan(plan_->is_scan());
  payload.Clear();
  for (size_t weight = 0; weight < frame_weight_ && progress.next_shard < shards.size();) {
    const ShardId shard = shards[progress.next_shard];
    if (shards_[Number(shard)].has_unsent()) {
      progress.unanswered_bytes +=
          progress.sent.emplace_back(AddSection(shard, request, payload, weight)).bytes;
    } else {
      ++progress.next_shard;
    }
  }

  progress.sent.back().ends_frame = true;
  return true;
}

void Exchange::OnReply(uint32_t route, const wire::Reply& reply, size_t payload_bytes,
                       wire::Pieces& destinations) {
  if (reply.has_refusal()) {
    const wire::Refusal& refusal = reply.refusal();
    if (refusal.shard() >= shards_.size()) throw wire::ProtocolError("a refusal names no shard");
    throw wire::Refused(refusal.reason(), refusal.message(), ShardId{refusal.shard()},
                        ParameterKey{refusal.parameter()});
  }
  applied_ |= reply.applied();
  for (const wire::Description& each : reply.descriptions())
    descriptions_[KeyOf(each.spec().name())] = each;
  destinations.Clear();
  const RouteProgress& progress = routes_[route];
  for (const SentSection& section : std::span(progress.sent).subspan(progress.first_unanswered)) {
    const size_t first = shards_[Number(section.shard)].acknowledged;
    for (const PlannedPart& part : plan_->parts(section.shard).first(section.end).subspan(first)) {
      destinations.AddDestination(part.answer);
      if (part.action == wire::PULL) destinations.AddDestination(part.slices);
    }
    if (section.ends_frame) break;
  }
  if (destinations.size() != payload_bytes) {
    Fail<wire::ProtocolError>("a reply has {} bytes where {} were asked for", payload_bytes,
                              destinations.size());
  }
}

void Exchange::OnReplyComplete(uint32_t route) {
  RouteProgress& progress = routes_[route];
  for (bool more = true; more;) {
    const SentSection& section = progress.sent[progress.first_unanswered++];
    progress.unanswered_bytes -= section.bytes;
    shards_[Number(section.shard)].acknowledged = section.end;
    if (section.end == plan_->parts(section.shard).size()) {
      plan_->Deliver(section.shard);
      --unfinished_shards_;
    }
    more = !section.ends_frame;
  }
}

void Exchange::Reroute(const Routing& routing) {
  routing_ = &routing;
  routes_.resize(routing.route_count());
  for (RouteProgress& progress : routes_) {
    progress.next_shard = 0;
    progress.sent.clear();
    progress.first_unanswered = 0;
    progress.unanswered_bytes = 0;
  }
  for (ShardProgress& shard : shards_) shard.sent = shard.acknowledged;
}

ShardId Exchange::AwaitedOn(uint32_t route) const {
  for (const ShardId shard : routing_->shards_of_route[route]) {
    const ShardProgress& progress = shards_[Number(shard)];
    if (progress.unprepared || progress.acknowledged < progress.total) return shard;
  }
  return routing_->shards_of_route[route].front();
}

}  // namespace gradwell
