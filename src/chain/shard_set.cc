#include "chain/shard_set.h"

#include <algorithm>

#include "base/fail.h"
#include "wire/parts.h"

namespace gradwell {

ShardSet::ShardSet(uint32_t shard_count, Copy self, MemoryPool& pool, const ChainOptions& options)
    : options_(options), pool_(&pool) {
  for (uint32_t shard = 0; shard < shard_count; ++shard) {
    replicas_.emplace_back(ShardId{shard}, shard_count, self, pool, options_, retired_);
  }
}

Replica& ShardSet::At(uint32_t shard) {
  if (shard >= replicas_.size()) Fail<wire::ProtocolError>("there is no shard {}", shard);
  return replicas_[shard];
}

void ShardSet::Follow(const std::vector<Chain>& chains) {
  held_.clear();
  for (size_t shard = 0; shard < std::min(chains.size(), replicas_.size()); ++shard) {
    replicas_[shard].Follow(chains[shard]);
    if (replicas_[shard].is_held()) held_.push_back(&replicas_[shard]);
  }
  snapshots_.VoidDisplaced();
}

bool ShardSet::HasRoomFor(const wire::Request& request) const {
  const auto commits = [](const wire::Part& part) {
    return part.action() == wire::COMMIT || part.action() == wire::DROP;
  };
  for (const wire::Section& section : request.sections()) {
    if (section.shard() >= replicas_.size()) continue;
    if (!replicas_[section.shard()].HasRoomFor(section)) return false;
    if (section.number() != 0 && !snapshots_.HasRoom(section.shard())) return false;
    if (snapshots_.holds_commits() &&
        std::any_of(section.parts().begin(), section.parts().end(), commits))
      return false;
  }
  return true;
}

void ShardSet::Execute(const wire::Request& request, const SharedPayload& payload, Answers& answers,
                       Moment moment, Receipts& receipts) {
  moment.was_stalled = moment.now < wary_until_ || HasStalled(moment.now);
  Bytes rest = payload->bytes();
  answers.Reset(wire::CheckSizes(request, rest.size()));
  receipts.clear();
  try {
    for (const wire::Section& section : request.sections()) {
      if (section.shard() >= replicas_.size()) {
        throw wire::Refused(wire::Refusal::INVALID, "there is no such shard",
                            ShardId{section.shard()});
      }
      replicas_[section.shard()].Execute(request, section, payload, rest, answers, moment,
                                         receipts);
    }
  } catch (const wire::Refused& refused) {
    if (refused.reason() == wire::Refusal::NOT_NOW) receipts.clear();
    answers.Refuse(refused);
  }
}

Replica::Verdict ShardSet::Check(const Receipts& receipts) const {
  Replica::Verdict all = Replica::Verdict::kStable;
  for (const Replica::Receipt& receipt : receipts) {
    const Replica::Verdict verdict = replicas_[Number(receipt.shard)].Check(receipt);
    if (verdict == Replica::Verdict::kVoid) return verdict;
    if (verdict == Replica::Verdict::kWaiting) all = verdict;
  }
  return all;
}

void ShardSet::Want(const wire::Request& request, Bytes payload, Fetch& fetch) {
  wire::CheckSizes(request, payload.size());
  for (const wire::Section& section : request.sections()) {
    if (section.shard() >= replicas_.size() || !replicas_[section.shard()].is_head()) return;
    const Shard& shard = *replicas_[section.shard()].shard();
    shard.Want(request.rounds(), fetch);
    shard.Want(section, payload, fetch);
  }
}

void ShardSet::Want(const wire::Steps& steps, Bytes payload, Fetch& fetch) {
  for (const wire::Step& step : steps.steps()) {
    Bytes own = TakePayloadOf(step, payload);
    const Shard* const shard = At(step.shard()).shard();
    if (shard == nullptr || !step.has_update()) continue;
    wire::CheckSizes(step.update(), own.size());
    shard->Want(step.update().rounds(), fetch);
    for (const wire::Section& section : step.update().sections()) shard->Want(section, own, fetch);
  }
}

std::set<Copy> ShardSet::Successors() {
  std::set<Copy> successors;
  for (Replica* replica : held_) {
    if (const std::optional<Copy>& successor = replica->downstream().successor())
      successors.insert(*successor);
  }
  return successors;
}

// Each frame starts at another shard, so that a busy one cannot keep the rest out.
bool ShardSet::NextSteps(const Copy& successor, StepFrame& frame) {
  frame.Clear();
  for (size_t i = 0; i < held_.size(); ++i) {
    Downstream& downstream = held_[(first_to_send_ + i) % held_.size()]->downstream();
    if (downstream.successor() == successor) downstream.AddSteps(frame);
  }
  if (frame.steps.steps().empty()) return false;
  ++first_to_send_;
  return true;
}

void ShardSet::OnAcks(const wire::Acks& acks) {
  for (const wire::Ack& ack : acks.acks()) At(ack.shard()).OnAck(ack);
}

void ShardSet::OnDisconnect(const Copy& successor) {
  for (Replica* replica : held_) {
    if (replica->downstream().successor() == successor) replica->downstream().OnDisconnect();
  }
}

Bytes ShardSet::TakePayloadOf(const wire::Step& step, Bytes& payload) {
  if (step.bytes() > payload.size() || step.bytes() % wire::kAlignment != 0)
    throw wire::ProtocolError("a step does not match its payload");
  return std::exchange(payload, payload.subspan(step.bytes())).first(step.bytes());
}

void ShardSet::OnSteps(UpstreamId from, const wire::Steps& steps, const SharedPayload& payload,
                       Clock::time_point now) {
  Bytes rest = payload->bytes();
  for (const wire::Step& step : steps.steps())
    At(step.shard()).OnStep(from, step, payload, TakePayloadOf(step, rest), now);
}

bool ShardSet::NextAcks(UpstreamId to, wire::Acks& acks) {
  acks.Clear();
  for (Replica* replica : held_) replica->AddAck(to, acks);
  return !acks.acks().empty();
}

void ShardSet::Tick(const Moment& moment) {
  // Time for which this process stood still says nothing of its successors.
  const Seconds elapsed =
      std::min<Seconds>(moment.now - last_tick_.value_or(moment.now), options_.lease / 4);
  if (HasStalled(moment.now)) wary_until_ = After(moment.now, options_.failover / 10);
  last_tick_ = moment.now;
  for (Replica* replica : held_) replica->Tick(moment, elapsed);
  snapshots_.Tick(elapsed);
  const auto is_loading = [](const Replica* replica) {
    return replica->awaited_load().has_value();
  };
  if (std::any_of(held_.begin(), held_.end(), is_loading)) load_stall_ += elapsed;
}

wire::Heartbeat ShardSet::Heartbeat() const {
  wire::Heartbeat heartbeat;
  for (const Replica* replica : held_) replica->AddSize(heartbeat);
  heartbeat.set_memory_limit_bytes(pool_->limit_bytes());
  heartbeat.set_memory_refusals(pool_->refusals());
  heartbeat.set_cannot_write(snapshots_.disk_is_stuck());
  heartbeat.set_cannot_read(load_stall_ > options_.disk_deadline);
  return heartbeat;
}

wire::ServerStatus ShardSet::Status() const {
  wire::ServerStatus status;
  for (const Replica* replica : held_) replica->AddFacts(status);
  snapshots_.AddReports(status);
  return status;
}

}  // namespace gradwell
