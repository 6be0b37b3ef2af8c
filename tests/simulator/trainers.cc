#include "simulator/trainers.h"

#include <algorithm>

#include "base/fail.h"
#include "records/keys.h"

namespace gradwell::sim {

bool Trainer::CheckMaster() {
  const Revision tenure = world().store.roster()->seat(keys::kMasterSeat).tenure;
  const bool replaced = world().ReachesStore(host()) && tenure_ != tenure && world().Chance(4);
  if (replaced || (master_ && master_->broken())) master_.reset();
  return master_.has_value();
}

void Trainer::Send(wire::TrainerNote note) {
  note.set_generation(Number(granted_in_));
  note.set_floor(floor_);
  if (note.has_done()) last_done_ = note;
  if (master_) master_->Send(note);
}

bool Trainer::Tell(wire::TrainerNote note) {
  const Seat& seat = world().store.roster()->seat(keys::kMasterSeat);
  if (!master_ && seat.holder && world().ReachesStore(host())) {
    wire::Hello hello;
    hello.set_incarnation(Number(seat.holder->incarnation));
    master_ = network().Dial(host(), HostOf(seat.holder->incarnation), hello);
    tenure_ = seat.tenure;
    if (master_ && last_done_) master_->Send(*last_done_);
    for (const uint64_t ordinal : Held()) {
      wire::TrainerNote claim;
      claim.mutable_progress()->set_ordinal(ordinal);
      Send(claim);
    }
  }
  Send(std::move(note));
  return master_.has_value();
}

void Trainer::Wait() {
  if (world().now < next_heartbeat_) return;
  next_heartbeat_ = world().now + kLeaseTicks / 4;
  wire::TrainerNote note;
  *note.mutable_progress() = progress_;
  Send(note);
}

void TaskTrainer::Continue() {
  if (!ledger_->created) return;
  if (!CheckMaster() && state_ == State::kAsking) state_ = State::kIdle;
  if (state_ == State::kIdle || state_ == State::kAsking) return Ask();
  if (state_ == State::kGranted) {
    if (granted_in_ < generation()) state_ = State::kIdle;
    if (granted_in_ == generation()) Count();
    return;
  }
  if (state_ == State::kCounting) {
    applied_ = std::min(*std::min_element(counts_.begin(), counts_.end()), kBatchesPerTask);
    return PushNext();
  }
  if (state_ == State::kPushing) applied() ? PushNext() : Count();
}

bool TaskTrainer::EnterGeneration(Generation generation) {
  if (state_ == State::kCounting || state_ == State::kPushing) state_ = State::kIdle;
  return Caller::EnterGeneration(generation);
}

void TaskTrainer::Ask() {
  wire::TaskAnswer answer;
  if (state_ == State::kIdle) {
    wire::TrainerNote note;
    note.mutable_ask();
    if (Tell(note)) state_ = State::kAsking;
  } else if (Receive(answer)) {
    state_ = answer.kind() == wire::TaskAnswer::ENDED ? State::kEnded : State::kIdle;
    if (answer.kind() != wire::TaskAnswer::GRANT) return;
    task_.set_ordinal(answer.ordinal());
    task_.set_floor(answer.floor());
    progress_.set_ordinal(answer.ordinal());
    granted_in_ = Generation{answer.generation()};
    state_ = State::kGranted;
  }
}

void TaskTrainer::Count() {
  counts_.resize(world().shards);
  for (uint32_t shard = 0; shard < world().shards; ++shard) {
    plan().Add(ShardId{shard}, {.action = wire::COUNT_BATCHES, .answer = BytesOf(counts_[shard])});
  }
  state_ = State::kCounting;
  Start({&task_, 0});
}

void TaskTrainer::PushNext() {
  wire::TrainerNote note;
  if (applied_ == kBatchesPerTask) {
    note.set_done(task_.ordinal());
    state_ = State::kIdle;
    Tell(note);
    return;
  }
  // Always further, so that it is never given up.
  progress_.set_batches(world().now);
  *note.mutable_progress() = progress_;
  Tell(note);
  update_.AddTo(plan(), 0, SeedOfBatch(task_.ordinal(), ++applied_), world());
  state_ = State::kPushing;
  Start({&task_, applied_});
}

void RoundTrainer::Continue() {
  if (!ledger_->created) return;
  if (!CheckMaster() && state_ == State::kAsking) state_ = State::kIdle;
  wire::TaskAnswer answer;
  if (state_ == State::kAsking && Receive(answer)) Take(answer);
  if (state_ == State::kPulling) return Push();
  if (state_ == State::kPushing && !applied() && dataset_.pacing.is_sync()) return Compare();
  if (state_ == State::kComparing) floor_ = std::max(floor_, std::ranges::max(counts_));
  if (state_ == State::kPushing || state_ == State::kComparing) Finish();
  if (state_ == State::kIdle) Choose();
}

bool RoundTrainer::EnterGeneration(Generation generation) {
  if (state_ != State::kAsking && state_ != State::kEnded) state_ = State::kIdle;
  return Caller::EnterGeneration(generation);
}

void RoundTrainer::Choose() {
  if (granted_in_ > generation()) return;
  if (granted_in_ < generation()) {
    held_.clear();
    must_apply_ = false;
  }
  if (must_apply_) return Compare();
  wire::TrainerNote note;
  if (held_.empty() || (held_.size() < depth_ && !got_nothing_)) {
    note.mutable_ask()->set_cannot_wait(!held_.empty());
  } else if (grid_.RoundOf(held_.front()) > floor_ + dataset_.pacing.staleness) {
    note.mutable_ask()->set_await(grid_.RoundOf(held_.front()));
  } else {
    return StartBatch();
  }
  if (Tell(note)) state_ = State::kAsking;
}

void RoundTrainer::Take(const wire::TaskAnswer& answer) {
  if (Generation{answer.generation()} != granted_in_) {
    granted_in_ = Generation{answer.generation()};
    held_.clear();
    floor_ = 0;
  }
  floor_ = std::max(floor_, answer.floor());
  state_ = answer.kind() == wire::TaskAnswer::ENDED ? State::kEnded : State::kIdle;
  got_nothing_ = answer.kind() != wire::TaskAnswer::GRANT;
  must_apply_ = answer.kind() == wire::TaskAnswer::APPLY;
  if (answer.kind() == wire::TaskAnswer::GRANT) held_.push_back(answer.ordinal());
  for (; answer.kind() == wire::TaskAnswer::REVOKED && !held_.empty(); held_.pop_front()) {
    wire::TrainerNote note;
    note.mutable_release()->set_ordinal(held_.front());
    Tell(note);
  }
}

void RoundTrainer::StartNamed(State state, const TaskUpdate& task) {
  progress_.set_ordinal(held_.empty() ? grid_.FirstOf(floor_) : held_.front());
  named_.set_number(floor_);
  named_.set_ends(floor_ == dataset_.tasks * dataset_.passes);
  exchange().Name({&named_, dataset_.pacing.is_sync() ? 1U : 0U});
  state_ = state;
  Start(task);
}

void RoundTrainer::StartBatch() {
  const uint64_t round = grid_.RoundOf(held_.front());
  for (uint64_t old = 0; old + dataset_.pacing.staleness < round; ++old) {
    for (uint32_t slot = 0; slot < grid_.SlotsIn(old); ++slot) {
      if (ledger_->finished_batches.contains(grid_.FirstOf(old) + slot)) continue;
      throw Violation(
          Symptom::kEarlyBatch,
          fmt::format("a batch of round {} has started before round {} is finished", round, old));
    }
  }
  if (!dataset_.pacing.is_sync()) return Push();
  batch_.AddPull(plan(), held_.front());
  StartNamed(State::kPulling);
}

void RoundTrainer::Push() {
  const uint64_t ordinal = held_.front();
  stream_.set_ordinal(ordinal);
  stream_.set_floor(grid_.FirstOf(floor_));
  if (dataset_.pacing.is_sync()) {
    wire::TaskStream::Place& place = *stream_.mutable_staged();
    place.set_round(grid_.RoundOf(ordinal));
    place.set_slot(grid_.SlotOf(ordinal));
    place.set_slots(grid_.SlotsIn(place.round()));
    batch_.AddPush(plan(), place.slots(), world());
  } else {
    update_.AddTo(plan(), 0, SeedOfBatch(ordinal, 1), world());
  }
  StartNamed(State::kPushing, {&stream_, 1});
}

void RoundTrainer::Compare() {
  counts_.resize(world().shards);
  for (uint32_t shard = 0; shard < world().shards; ++shard)
    plan().Add(ShardId{shard}, {.action = wire::COUNT_ROUNDS, .answer = BytesOf(counts_[shard])});
  StartNamed(State::kComparing);
}

void RoundTrainer::Finish() {
  wire::TrainerNote note;
  if (std::exchange(must_apply_, false)) {
    note.set_done(grid_.FirstOf(floor_));
  } else {
    note.set_done(held_.front());
    ledger_->finished_batches.insert(held_.front());
    held_.pop_front();
  }
  got_nothing_ = false;
  state_ = State::kIdle;
  Tell(note);
}

}  // namespace gradwell::sim
