#include "simulator/workload.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "param/sharding.h"

namespace gradwell::sim {
namespace {

// The last one's value depends on the order of updates, so copies that disagree on that differ.
const std::array<Spec, 3> specs = {{
    {.name = "rows", .is_table = true, .shape = {1}, .rule = Rule::From(SGD{.lr = 1.0})},
    {.name = "updates", .dtype = DType::kInt64, .shape = {1}},
    {.name = "ordered", .shape = {1}, .rule = Rule::From(Adam{})},
}};

Target TargetOf(size_t parameter, Term term = Term::kNone) {
  return {&specs[parameter], KeyOf(specs[parameter].name), term};
}

std::vector<uint64_t> IdsOf(uint64_t seed) {
  Random random(seed);
  return {random.Below(kRows), random.Below(kRows), random.Below(kRows)};
}

uint64_t SeedOfBatch(uint64_t ordinal, uint64_t batch) { return Mix64(ordinal, batch); }

}  // namespace

void Ledger::Add(uint64_t seed) {
  for (const uint64_t id : IdsOf(seed)) ++rows[id];
  ++updates;
}

void Ledger::AddDataset(uint64_t tasks) {
  for (uint64_t ordinal = 0; ordinal < tasks; ++ordinal) {
    for (uint64_t batch = 1; batch <= kBatchesPerTask; ++batch) Add(SeedOfBatch(ordinal, batch));
  }
}

const int64_t& Update::AddTo(Plan& plan, uint64_t seed) {
  static constexpr int64_t kOne = 1;
  ids_ = IdsOf(seed);
  minus_ones_.assign(ids_.size(), -1);
  gradient_ = static_cast<float>(seed % 100);
  plan.WriteRows(TargetOf(0), wire::PUSH, ids_, minus_ones_);
  plan.WriteBlocks(TargetOf(1), wire::PUSH, std::as_bytes(std::span(&kOne, 1)));
  plan.WriteBlocks(TargetOf(2), wire::PUSH, BytesOf(gradient_));
  plan.ReadBlocks(TargetOf(1), BytesOf(pulled_));
  return pulled_;
}

void Pusher::Continue() {
  if (!ledger_->created) return ContinueCreating();
  if (pulled_ != nullptr && *pulled_ < pushes_)
    throw Violation("a pull has missed an acknowledged update");
  if (ledger_->closing) return;
  const uint64_t seed = world().random.Next();
  ledger_->Add(seed);
  pulled_ = &update_.AddTo(plan(), seed);
  ++pushes_;
  Start();
}

void Pusher::ContinueCreating() {
  constexpr Term kTerm{1};
  if (host() != kFirstClient) return;
  if (!world().store.used) {
    world().store.used = world().ReachesStore(host()) && !world().store.placement->FirstLost();
    return;
  }
  ledger_->created = creation_step_ == 2;
  if (ledger_->created) return;
  for (size_t i = 0; i < specs.size(); ++i) {
    for (const ShardId shard : HoldersOf(specs[i], world().shards)) {
      plan().Add(shard, {creation_step_ == 0 ? wire::DECLARE : wire::SEAL, TargetOf(i, kTerm)});
    }
  }
  ++creation_step_;
  Start();
}

void Trainer::Continue() {
  if (!ledger_->created) return;
  const bool replaced =
      world().ReachesStore(host()) && tenure_ != world().store.tenure && world().Chance(4);
  if (replaced || (master_ && master_->broken())) {
    master_.reset();
    if (state_ == State::kAsking) state_ = State::kIdle;
  }
  if (state_ == State::kIdle || state_ == State::kAsking) return Ask();
  if (state_ == State::kCounting) {
    applied_ = std::min(*std::min_element(counts_.begin(), counts_.end()), kBatchesPerTask);
    return PushNext();
  }
  if (state_ == State::kPushing) applied() ? PushNext() : Count();
}

void Trainer::Tell(const wire::TrainerNote& note) {
  if (!master_ && world().ReachesStore(host())) {
    wire::Hello hello;
    hello.set_incarnation(Number(world().store.master));
    master_ = network().Dial(host(), HostOf(world().store.master), hello);
    tenure_ = world().store.tenure;
  }
  if (master_) master_->Send(note);
}

void Trainer::Ask() {
  wire::TaskAnswer answer;
  if (state_ == State::kIdle) {
    wire::TrainerNote note;
    note.mutable_ask();
    Tell(note);
    if (master_) state_ = State::kAsking;
  } else if (master_->Receive(answer)) {
    state_ = answer.kind() == wire::TaskAnswer::ENDED ? State::kEnded : State::kIdle;
    if (answer.kind() != wire::TaskAnswer::GRANT) return;
    task_.set_ordinal(answer.ordinal());
    task_.set_floor(answer.floor());
    Count();
  }
}

void Trainer::Count() {
  counts_.resize(world().shards);
  for (uint32_t shard = 0; shard < world().shards; ++shard) {
    plan().Add(ShardId{shard}, {.action = wire::COUNT_BATCHES, .answer = BytesOf(counts_[shard])});
  }
  state_ = State::kCounting;
  Start({&task_, 0});
}

void Trainer::PushNext() {
  wire::TrainerNote note;
  if (applied_ == kBatchesPerTask) {
    note.set_done(task_.ordinal());
    state_ = State::kIdle;
    return Tell(note);
  }
  note.mutable_progress()->set_ordinal(task_.ordinal());
  note.mutable_progress()->set_batches(
      world().now);  // Always further, so that it is never given up.
  Tell(note);
  update_.AddTo(plan(), SeedOfBatch(task_.ordinal(), ++applied_));
  state_ = State::kPushing;
  Start({&task_, applied_});
}

void Auditor::Continue() {
  if (std::exchange(started_, true)) return;
  ids_.resize(kRows);
  std::iota(ids_.begin(), ids_.end(), 0);
  plan().ReadRows(TargetOf(0), ids_, rows_);
  plan().ReadBlocks(TargetOf(1), BytesOf(updates_));
  for (uint32_t shard = 0; shard < world().shards; ++shard)
    plan().Add(ShardId{shard}, {wire::TAKE_DIGEST, {.key = kDigestKey}});
  Start();
}

void Auditor::Check(const Ledger& ledger) const {
  if (updates_ != ledger.updates)
    Fail<Violation>("{} updates were applied, and {} made", updates_, ledger.updates);
  for (size_t row = 0; row < kRows; ++row) {
    if (rows_[row] != ledger.rows[row])
      Fail<Violation>("row {} is {}, and not {}", row, rows_[row], ledger.rows[row]);
  }
}

}  // namespace gradwell::sim
