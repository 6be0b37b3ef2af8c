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
    {.name = "updates", .dtype = DType::kInt64, .shape = {kSources}},
    {.name = "ordered", .shape = {1}, .rule = Rule::From(Adam{})},
}};

Target TargetOf(size_t parameter, Term term = Term::kNone) {
  return {&specs[parameter], KeyOf(specs[parameter].name), term};
}

std::vector<uint64_t> IdsOf(size_t source, uint64_t seed) {
  Random random(seed);
  std::vector<uint64_t> ids(3);
  for (uint64_t& id : ids) id = source * kRows + random.Below(kRows);
  return ids;
}

uint64_t SeedOfBatch(uint64_t ordinal, uint64_t batch) { return Mix64(ordinal, batch); }

}  // namespace

void Ledger::Add(size_t source, uint64_t seed) {
  for (const uint64_t id : IdsOf(source, seed)) ++rows[id];
  ++updates[source];
}

void Ledger::AddDataset(uint64_t tasks) {
  for (uint64_t ordinal = 0; ordinal < tasks; ++ordinal) {
    for (uint64_t batch = 1; batch <= kBatchesPerTask; ++batch) Add(0, SeedOfBatch(ordinal, batch));
  }
}

const int64_t& Update::AddTo(Plan& plan, size_t source, uint64_t seed) {
  ids_ = IdsOf(source, seed);
  minus_ones_.assign(ids_.size(), -1);
  increments_[source] = 1;
  gradient_ = static_cast<float>(seed % 100);
  plan.WriteRows(TargetOf(0), wire::PUSH, ids_, minus_ones_);
  plan.WriteBlocks(TargetOf(1), wire::PUSH, BytesOf(increments_));
  plan.WriteBlocks(TargetOf(2), wire::PUSH, BytesOf(gradient_));
  plan.ReadBlocks(TargetOf(1), BytesOf(pulled_));
  return pulled_[source];
}

void Inspector::Continue() {
  if (std::exchange(started_, true)) return;
  for (uint32_t shard = 0; shard < world().shards; ++shard) {
    plan().Add(ShardId{shard}, {.action = wire::COUNT_UPDATES,
                                .target = {.key = ParameterKey{Number(stream_)}},
                                .answer = BytesOf(counts_[shard])});
  }
  Start();
}

bool Inspector::EnterGeneration(Generation generation) {
  started_ = false;
  return Caller::EnterGeneration(generation);
}

void Pusher::Continue() {
  if (!ledger_->created) return ContinueCreating();
  if (pulled_ != nullptr && *std::exchange(pulled_, nullptr) < pushes_)
    throw Violation("a pull has missed an acknowledged update");
  NoteAcknowledged();
  // One pushes seldom enough for a checkpoint to hold all that it has done.
  const bool rests =
      world().has_checkpoints && host() != kFirstClient && !world().Chance(4 * kLeaseTicks);
  if (ledger_->closing || rests) return;
  const uint64_t seed = world().random.Next();
  ledger_->Add(source(), seed);
  pulled_ = &update_.AddTo(plan(), source(), seed);
  ++pushes_;
  Start();
}

void Pusher::NoteAcknowledged() {
  for (uint32_t shard = 0; shard < world().shards; ++shard)
    acknowledged_[shard] = exchange().number(ShardId{shard});
}

// As the real client's audit.
bool Pusher::EnterGeneration(Generation generation) {
  if (idle()) NoteAcknowledged();
  Inspector& inspector =
      inspector_ ? *inspector_ : inspector_.emplace(world(), self(), exchange().stream());
  inspector.Run();
  if (!inspector.finished() || inspector.generation() != generation) return false;
  if (std::equal(acknowledged_.begin(), acknowledged_.end(), inspector.counts().begin(),
                 std::less_equal())) {
    if (!idle()) exchange().Restart();
  } else {
    GiveUp();
    ledger_->told[source()] = true;
    pulled_ = nullptr;
    pushes_ = 0;
  }
  inspector_.reset();
  return true;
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

bool Trainer::EnterGeneration(Generation generation) {
  if (state_ == State::kCounting || state_ == State::kPushing) state_ = State::kIdle;
  return Caller::EnterGeneration(generation);
}

void Trainer::Tell(wire::TrainerNote note) {
  note.set_generation(Number(granted_in_));
  if (!master_ && world().ReachesStore(host())) {
    wire::Hello hello;
    hello.set_incarnation(Number(world().store.master));
    master_ = network().Dial(host(), HostOf(world().store.master), hello);
    tenure_ = world().store.tenure;
    if (master_ && last_done_) master_->Send(*last_done_);
  }
  if (note.has_done()) last_done_ = note;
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
    granted_in_ = Generation{answer.generation()};
    state_ = State::kGranted;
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
  update_.AddTo(plan(), 0, SeedOfBatch(task_.ordinal(), ++applied_));
  state_ = State::kPushing;
  Start({&task_, applied_});
}

void Auditor::Continue() {
  if (std::exchange(started_, true)) return;
  ids_.resize(rows_.size());
  std::iota(ids_.begin(), ids_.end(), 0);
  plan().ReadRows(TargetOf(0), ids_, rows_);
  plan().ReadBlocks(TargetOf(1), BytesOf(updates_));
  for (uint32_t shard = 0; shard < world().shards; ++shard)
    plan().Add(ShardId{shard}, {wire::TAKE_DIGEST, {.key = kDigestKey}});
  Start();
}

void Auditor::Check(const Ledger& ledger) const {
  for (size_t source = 0; source < kSources; ++source) {
    const auto is_wrong = [&](auto found, auto made) {
      return ledger.told[source] ? found > made : found != made;
    };
    if (is_wrong(updates_[source], ledger.updates[source])) {
      Fail<Violation>("{} updates of source {} were applied, and {} made", updates_[source], source,
                      ledger.updates[source]);
    }
    for (size_t row = source * kRows; row < (source + 1) * kRows; ++row) {
      if (is_wrong(rows_[row], ledger.rows[row]))
        Fail<Violation>("row {} is {}, and not {}", row, rows_[row], ledger.rows[row]);
    }
  }
}

}  // namespace gradwell::sim
