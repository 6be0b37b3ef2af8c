#include "chain/downstream.h"

#include "base/broken_rule.h"
#include "base/fail.h"

namespace gradwell {
namespace {

constexpr uint64_t kChunksInFlight = 2;
// A frame takes more only while it is below these, so that its last step still fits.
bool HasRoom(const StepFrame& frame) {
  return frame.payload.size() < kMiB && frame.message_bytes < wire::kMaxMessageBytes / 4;
}

std::vector<Eviction> InChunks(const std::vector<Eviction>& evictions, size_t chunk_bytes) {
  const size_t most = std::max<size_t>(chunk_bytes / sizeof(uint64_t), 1);
  std::vector<Eviction> chunks;
  for (const auto& [table, ids] : evictions) {
    for (size_t first = 0; first < ids.size(); first += most) {
      const std::span<const uint64_t> some =
          std::span(ids).subspan(first, std::min(most, ids.size() - first));
      chunks.push_back({table, {some.begin(), some.end()}});
    }
  }
  return chunks;
}

}  // namespace

void StepFrame::Clear() {
  steps.Clear();
  payload.Clear();
  message_bytes = 0;
}

void Downstream::Reset(uint64_t applied) {
  const uint64_t session = session_;
  *this = Downstream(shard_, *options_);
  session_ = session;
  stable_ = applied;
}

void Downstream::Follow(Epoch epoch, std::optional<Copy> successor, Peer peer) {
  if (successor != successor_) unopened_ = {};
  epoch_ = epoch;
  successor_ = successor;
  peer_ = peer;
  caught_up_ = false;
  stalled_ = {};
  Close();
}

// A joiner can be admitted only on this member's word that it has caught up. So until it starts
// to catch up there is nothing to wait for, and until that word it can start over.
bool Downstream::waits() const {
  if (peer_ == Peer::kMember) return successor_.has_value();
  return snapshot_ || resumes_until_ || caught_up_;
}

void Downstream::Close() {
  state_ = State::kClosed;
  resumes_until_.reset();
  EndSnapshot();
  if (!waits()) StabilizeThrough(applied());
}

void Downstream::EndSnapshot() {
  snapshot_.reset();
  chunk_bytes_ = {};
}

uint64_t Downstream::stable() const {
  if (IsBroken(BrokenRule::kWaitForRemoval) && state_ == State::kClosed) return applied();
  if (IsBroken(BrokenRule::kWaitForJoiner) && peer_ != Peer::kMember) return applied();
  return stable_;
}

void Downstream::Append(LogEntry entry, const std::vector<Eviction>& evictions) {
  if (snapshot_ && !snapshot_->ended() && !IsBroken(BrokenRule::kEvictions))
    entry.evictions = InChunks(evictions, options_->chunk_bytes);
  log_bytes_ += entry.weight();
  log_.push_back(std::move(entry));
  if (!waits()) StabilizeThrough(applied());
}

void Downstream::StabilizeThrough(uint64_t sequence) {
  for (; stable_ < sequence && !log_.empty(); ++stable_, log_.pop_front()) {
    log_bytes_ -= log_.front().weight();
    heard_ = std::max(heard_, log_.front().logged);
    stalled_ = {};
    if (backlog_ && !backlog_->Add(std::move(log_.front()))) backlog_.reset();
  }
}

wire::Step& Downstream::AddStep(StepFrame& frame, uint64_t sequence, size_t bytes) const {
  constexpr size_t kStepMessageBytes = 64;
  frame.message_bytes += kStepMessageBytes;
  wire::Step& step = *frame.steps.add_steps();
  step.set_shard(Number(shard_));
  step.set_epoch(Number(epoch_));
  step.set_session(session_);
  step.set_sequence(sequence);
  step.set_bytes(static_cast<uint32_t>(wire::Padded(bytes)));
  return step;
}

void Downstream::AddSteps(StepFrame& frame) {
  if (state_ == State::kClosed && HasRoom(frame)) {
    ++session_;
    AddStep(frame, 0, 0);
    state_ = State::kOpening;
  }
  if (state_ != State::kOpen) return;
  // A chunk shows the shard as it is now, so it must follow every update so far.
  const bool in_order = (snapshot_ && snapshot_->in_head()) || AddUpdates(frame);
  if (in_order && snapshot_ && !snapshot_->ended() && HasRoom(frame) &&
      chunks_sent_ < chunks_taken_ + kChunksInFlight) {
    AddChunk(frame);
  }
}

// Returns whether all are sent.
bool Downstream::AddUpdates(StepFrame& frame) {
  while (sent_ < applied() && HasRoom(frame)) {
    const LogEntry& entry = log_[sent_ - stable_];
    if (steps_sent_ == 0) {
      const size_t bytes = entry.padded_bytes();
      if (!frame.payload.empty() && frame.payload.size() + bytes > wire::kUsualPayloadBytes) break;
      *AddStep(frame, sent_ + 1, bytes).mutable_update() = entry.update;
      frame.message_bytes += entry.update.ByteSizeLong();
      for (const Bytes input : entry.inputs) frame.payload.AddSource(input);
    } else {
      AddEviction(frame, entry.evictions[steps_sent_ - 1]);
    }
    if (steps_sent_++ < entry.evictions.size()) continue;
    steps_sent_ = 0;
    ++sent_;
  }
  return sent_ == applied();
}

void Downstream::AddChunk(StepFrame& frame) {
  wire::Chunk chunk;
  if (!snapshot_.value().Next(chunk, chunk_bytes_)) return;
  const Bytes bytes = chunk_bytes_.bytes();
  *AddStep(frame, sent_, bytes.size()).mutable_chunk() = chunk;
  frame.payload.AddSource(bytes);
  ++chunks_sent_;
}

void Downstream::AddEviction(StepFrame& frame, const Eviction& eviction) {
  const Bytes bytes = std::as_bytes(std::span(eviction.ids));
  wire::Chunk& chunk = *AddStep(frame, sent_ + 1, bytes.size()).mutable_chunk();
  chunk.set_kind(wire::Chunk::EVICTED);
  chunk.set_parameter(Number(eviction.table));
  chunk.set_rows(static_cast<uint32_t>(eviction.ids.size()));
  frame.payload.AddSource(bytes);
}

void Downstream::OnAck(const wire::Ack& ack, const Shard& shard) {
  if (Epoch{ack.epoch()} != epoch_ || ack.session() != session_ || state_ == State::kClosed) return;
  if (state_ == State::kOpening) {
    if (peer_ == Peer::kAbsentee && !caught_up_ && !Resume(ack.applied())) return;
    const bool needs_snapshot = peer_ == Peer::kJoiner && !caught_up_;
    if (!needs_snapshot && (ack.applied() < stable_ || ack.applied() > applied())) {
      Fail<wire::ProtocolError>("the next copy of shard {} is at update {}, and not from {} to {}",
                                Number(shard_), ack.applied(), stable_, applied());
    }
    unopened_ = {};
    state_ = State::kOpen;
    chunks_sent_ = chunks_taken_ = steps_sent_ = 0;
    sent_ = needs_snapshot ? applied() : ack.applied();
    if (needs_snapshot) {
      snapshot_ = SnapshotWriter::Live(shard, options_->chunk_bytes, options_->fetcher);
      return;  // What it has now is about to be replaced.
    }
  }
  StabilizeThrough(std::min(ack.stable(), sent_));
  if (resumes_until_ && stable_ >= *resumes_until_) {
    caught_up_ = true;
    resumes_until_.reset();
  }
  if (!snapshot_ || ack.chunks() == chunks_taken_) return;
  chunks_taken_ = ack.chunks();
  stalled_ = {};
  if (snapshot_->ended() && chunks_taken_ == chunks_sent_) {
    caught_up_ = true;
    EndSnapshot();
  }
}

// The updates that it lacks count as not yet stable, and so are sent like any others.
bool Downstream::Resume(uint64_t applied) {
  std::optional<std::deque<LogEntry>> missed =
      backlog_ ? backlog_->TakeAfter(applied) : std::nullopt;
  if (!missed) {
    backlog_.reset();
    return false;
  }
  resumes_until_ = std::exchange(stable_, applied);
  log_ = std::move(*missed);
  for (const LogEntry& entry : log_) log_bytes_ += entry.weight();
  return true;
}

void Downstream::Tick(Seconds elapsed) {
  const bool is_owed = successor_ && (state_ != State::kOpen || snapshot_ || !log_.empty());
  stalled_ = is_owed ? stalled_ + elapsed : Seconds(0);
  if (successor_ && state_ != State::kOpen) unopened_ += elapsed;
}

}  // namespace gradwell
