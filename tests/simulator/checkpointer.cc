#include "simulator/checkpointer.h"

#include "checkpoint/choice.h"

namespace gradwell::sim {

std::unique_ptr<Queue> NewQueue(const World& world, const QueueRecord& stored,
                                Generation generation) {
  return Queue::Resume("numbers", stored, {4 * kLease, kLease, /*window=*/4, world.has_checkpoints},
                       generation);
}

void Checkpointer::Step(const Placement& placement, bool is_used, const wire::Facts& news,
                        Write& next) {
  if (world_->stuck_disks.contains(host_)) {
    waiting_since_ = waiting_since_.value_or(world_->now);
    return;
  }
  waiting_since_.reset();
  if (placement.chains.empty()) return;  // This master has yet to see the shards placed.
  const bool is_placed = placement.generation == record_.generation;
  const auto has_failed = [&](const wire::Fact& fact) {
    return fact.kind() == wire::Fact::CANNOT_LOAD &&
           Epoch{fact.epoch()} == placement.chains[fact.shard()].epoch;
  };
  const bool is_lost =
      is_used &&
      (placement.FirstLost() || std::any_of(news.facts().begin(), news.facts().end(), has_failed));
  if (!record_.prepared || (is_placed && is_lost)) return Restore(next);
  if (!is_placed || placement.restoring()) return;
  try {
    const bool is_due = queue().awaits_checkpoint() ||
                        (queue().Record().floor > 0 && world_->Chance(kLeaseTicks / 2));
    if (!attempt_ && !unrecorded_ && is_due) Begin();
    if (attempt_) Advance(placement, {news.reports().begin(), news.reports().end()});
  } catch (const Error&) {
    attempt_.reset();  // A deposed master and its successor have got in each other's way.
  }
  if (unrecorded_) next.checkpoints.emplace(record_).latest = unrecorded_->path;
}

void Checkpointer::HoldRounds(Tick ticks) const {
  queue().HoldRounds(world_->Time(world_->now + ticks), world_->Time(world_->now));
}

void Checkpointer::Advance(const Placement& placement, std::vector<wire::Report> reports) {
  if (IsBroken(BrokenRule::kOneRound)) {
    for (wire::Report& report : reports) report.clear_rounds_hash();
  }
  CheckpointRound& round = attempt_.value().round;
  round.Advance(placement, reports);
  if (!round.holds_rounds()) HoldRounds(0);
  if (round.state() == CheckpointRound::State::kVoid) reached_ = round.latest_rounds();
  if (round.state() == CheckpointRound::State::kWritten) Finish(attempt_.value());
  if (round.state() != CheckpointRound::State::kWriting) attempt_.reset();
}

void Checkpointer::Begin() {
  directory_.DiscardUnfinished();
  Checkpoint base;
  if (!record_.latest.empty()) base = Checkpoint::Read(world_->disk, record_.latest);
  if (base.HasLongHistory() && world_->Chance(3)) base = {};
  base.shards.resize(world_->shards);
  CheckpointDirectory::Draft draft = directory_.Begin(static_cast<uint32_t>(world_->random.Next()));
  HoldRounds(kLeaseTicks);
  CheckpointRound::OpenRounds rounds =
      CheckpointRound::RoundsOf({{"numbers", queue().Record()}}, std::exchange(reached_, {}));
  if (IsBroken(BrokenRule::kOneRound)) rounds.clear();
  CheckpointRound round(draft.path(), record_.generation, base.shards, world_->random.Next(),
                        rounds);
  attempt_.emplace(Attempt{queue().Record(), std::move(draft), std::move(round)});
}

void Checkpointer::Finish(Attempt& attempt) {
  const bool notes_late = IsBroken(BrokenRule::kTasksFirst);
  const Checkpoint checkpoint = {.path = attempt.draft.path(),
                                 .generation = record_.generation,
                                 .shards = attempt.round.files(),
                                 .datasets = {{"numbers",
                                               {},
                                               notes_late ? queue().Record() : attempt.position,
                                               attempt.draft.AddDataset({}, "")}}};
  attempt.draft.Commit(checkpoint);
  unrecorded_ = checkpoint;
}

void Checkpointer::Restore(Write& next) {
  attempt_.reset();
  unrecorded_.reset();
  reached_.clear();
  CheckpointRecord& record = next.checkpoints.emplace(record_);
  if (origin_ && !record_.prepared) {
    next.queue = origin_->datasets.at(0).queue;
    record.prepared = true;
    record.origin = record.latest = origin_->path;
    return;
  }
  record.generation = Generation{Number(record_.generation) + 1};
  record.prepared = false;
}

void Checkpointer::Stored(const CheckpointRecord& record) {
  if (!record.prepared) {
    CheckpointChoice choice(world_->disk);
    origin_ = choice.First(CheckpointsBehind(world_->disk, directory_.path(), record_));
    if (!choice.rejected().empty() &&
        world_->store.roster()->checkpoints.generation == record.generation)
      throw Violation(Symptom::kDamagedCheckpoint, "a checkpoint is damaged");
    if (!origin_) throw Excused();
    *queue_ = NewQueue(*world_, origin_->datasets.at(0).queue, record.generation);
  }
  record_ = record;
  if (const std::optional<Checkpoint> recorded = std::exchange(unrecorded_, std::nullopt)) {
    queue().Checkpointed(recorded->datasets.at(0).queue);
    directory_.Prune(*recorded, {1 + world_->shards % 2});
  }
}

}  // namespace gradwell::sim
