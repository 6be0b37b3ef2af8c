#include "datasets/round_source.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "param/dtype.h"

namespace gradwell {
namespace {

wire::TaskAsk AwaitOf(uint64_t round) {
  wire::TaskAsk ask;
  ask.set_await(round);
  return ask;
}

std::vector<ParameterKey> KeysOf(std::span<const OpenOperand<MutableArrayView>> outputs) {
  std::vector<ParameterKey> keys;
  for (const OpenOperand<MutableArrayView>& output : outputs)
    keys.push_back(output.parameter->target().key);
  return keys;
}

// The order of a large task's rows depends on it, so it never changes.
size_t MemoryOfStripe(uint32_t stripes) {
  return std::clamp(4 * Shuffler::kMemoryBytes / stripes, kMiB, Shuffler::kMemoryBytes);
}

}  // namespace

RoundSource::RoundSource(ClusterConnection& connection,
                         const std::shared_ptr<const StoredDataset>& dataset,
                         const Unpushed& unpushed, std::optional<Following> following)
    : BatchSource(connection, dataset, unpushed, std::move(following)) {}

bool RoundSource::IsOpen(const BatchData& batch) {
  return IsHeld(*batch.grant) &&
         batch.round <= master().floor() + dataset()->record.pacing.staleness;
}

BatchData* RoundSource::FirstHeld(const BatchData* but) const {
  for (const std::shared_ptr<BatchData>& batch : unpushed()) {
    if (batch->grant->is_held() && batch.get() != but) return batch.get();
  }
  return early() && early()->grant->is_held() ? early().get() : nullptr;
}

void RoundSource::NoteHolding(bool holds) {
  connection().rounds().SetHolding(this, holds && is_sync());
}

// Asks, and does what the answer asks of the shards.
wire::TaskAnswer RoundSource::Consult(const wire::TaskAsk& ask) {
  for (;;) {
    wire::TaskAnswer answer = Ask(ask);
    if (!is_sync()) return answer;
    if (answer.is_folded()) {
      connection().rounds().Forget(dataset()->record.id);
      return answer;
    }
    const bool ends = answer.kind() == wire::TaskAnswer::ENDED;
    if (ends && answer.is_stopped()) closed_in_ = master().generation();
    NameRound();
    if (answer.kind() == wire::TaskAnswer::APPLY) {
      if (CompareRounds()) NoteApplied();
    } else if (!ends || CompareRounds()) {
      // After a pass, any client may look at the model, and not only one that names the round.
      return answer;
    }
  }
}

// No round can grow any more. One that every shard holds whole may have been opened somewhere, so
// it is applied. Any other is discarded.
void RoundSource::AfterClosing() {
  if (!is_sync()) return;
  master().LearnFloor(std::ranges::min(AskShards(*NewGrant(0, 0), wire::COUNT_WHOLE_ROUNDS)));
  closed_in_ = master().generation();
  NameRound();
  if (!CompareRounds()) throw VoidGrant("the cluster was rewound");
}

void RoundSource::NoteApplied() {
  if (!is_stream()) return master().Done(grid_.FirstOf(total()));
  wire::TrainerNote note;
  note.set_applied(master().floor());
  master().Tell(note);
}

void RoundSource::NameRound() {
  wire::Round round;
  round.set_dataset(Number(dataset()->record.id));
  round.set_number(master().floor());
  round.set_ends(is_at_end());
  round.set_serial(dataset()->record.serial);
  connection().rounds().Name(master().generation(), round);
}

// Brings every shard to the round that is named, and learns if they are further than a new master
// thinks. Returns false if the cluster was rewound.
bool RoundSource::CompareRounds() {
  try {
    const uint64_t applied = std::ranges::max(AskShards(*NewGrant(0, 0), wire::COUNT_ROUNDS));
    if (is_at_end()) connection().rounds().Forget(dataset()->record.id);
    if (applied <= master().floor()) return true;
    master().LearnFloor(applied);
    NameRound();
    return true;
  } catch (const VoidGrant&) {
    return false;
  }
}

void RoundSource::AnnounceRound() {
  const auto open = [this] { return std::pair(master().generation(), master().floor()); };
  while (announces_rounds_ && is_sync() && announced_ != open()) {
    const auto named = open();
    if (!CompareRounds()) return;
    announced_ = named;
  }
}

std::shared_ptr<BatchData> RoundSource::Take(const wire::TaskAnswer& answer) {
  if (answer.kind() != wire::TaskAnswer::GRANT) return nullptr;
  const uint64_t round = grid_.RoundOf(answer.ordinal());
  const std::shared_ptr<Grant> grant = NewGrant(answer, 0);
  if (grant->data != data_) {
    cutters_.clear();
    plan_.emplace(grant->data->manifest, grant->data->plan);
    data_ = grant->data;
  }
  RoundPlan& plan = plan_.value();
  if (is_sync()) {
    wire::TaskStream::Place& place = *grant->stream.mutable_staged();
    place.set_round(round);
    place.set_slot(grid_.SlotOf(answer.ordinal()));
    place.set_slots(plan.grid().SlotsIn(round - data_->first_task));
  }
  master().Hold(answer.ordinal());
  const RoundPlan::Source source =
      plan.SourceOf(answer.ordinal() - grid_.FirstOf(data_->first_task));
  std::unique_ptr<Cutter>& cutter = cutters_[source.stripe];
  if (!cutter) cutter = NewCutter(data_, MemoryOfStripe(plan.stripes()));
  std::shared_ptr<BatchData> batch = Read(*cutter, source.task, source.number, grant);
  if (!batch) return nullptr;
  batch->number = 1;
  batch->round = round;
  NoteHolding(true);
  return batch;
}

std::shared_ptr<BatchData> RoundSource::TakeNext(std::optional<uint32_t> pass) {
  NoteHolding(FirstHeld() != nullptr);
  const wire::TaskAnswer answer = Consult(AskFor(pass, FirstHeld() != nullptr));
  NoteEnd(answer.kind() == wire::TaskAnswer::ENDED, pass);
  if (answer.kind() == wire::TaskAnswer::GRANT) AnnounceRound();
  return Take(answer);
}

// Returns false if the batch is void instead.
bool RoundSource::Await(BatchData& batch) {
  if (IsHeld(*batch.grant) && !IsOpen(batch) &&
      Consult(AwaitOf(batch.round.value())).kind() == wire::TaskAnswer::REVOKED &&
      IsHeld(*batch.grant)) {
    for (const std::shared_ptr<BatchData>& each : unpushed()) {
      if (each->grant->is_held()) Void(*each->grant);
    }
  }
  if (!IsOpen(batch)) Void(*batch.grant);
  return !batch.grant->is_void();
}

// A caller that pulls a parameter with its pushes gets the right weights from this one, and can
// try again.
void RoundSource::CheckWeights(BatchData& batch, const Operands& operands) {
  for (const OpenOperand<ArrayView>& gradient : operands.gradients) {
    const Target target = gradient.parameter->target();
    if (!IsFloat(target.spec->dtype) ||
        !connection().rounds().IsStale(target.key, batch.grant->generation, dataset()->record.id,
                                       batch.round.value())) {
      continue;
    }
    const auto is_same = [&](const OpenOperand<MutableArrayView>& output) {
      return output.parameter->target().key == target.key;
    };
    if (std::ranges::any_of(operands.outputs, is_same)) return Void(*batch.grant);
    if (std::exchange(has_warned_, true)) continue;
    WarnCaller(
        "dataset {}: {} was last pulled before the round of the batch that is pushed, so the "
        "result may depend on timing (pull after taking each batch)",
        Quoted(dataset()->name), Quoted(target.spec->name));
  }
}

// Returns false if the batch is void instead.
bool RoundSource::Deliver(BatchData& batch, const Operands& operands) {
  Grant& grant = *batch.grant;
  try {
    grant.stream.set_floor(grid_.FirstOf(master().floor()));
    Send(batch, operands);
  } catch (const VoidGrant& reason) {
    Void(grant, reason);
    return false;
  }
  if (is_sync() && !batch.was_new) CompareRounds();
  grant.End();
  master().Done(grant.ordinal);
  return true;
}

void RoundSource::AwaitNext(const BatchData& pushed, bool will_pull) {
  while (BatchData* next = FirstHeld()) {
    if (Await(*next)) return AnnounceRound();
  }
  NoteHolding(false);
  if (will_pull) {
    wire::TaskAsk ask = AskFor(pushed.asked_pass, false);
    ask.set_returns_if_idle(true);
    early() = Take(Consult(ask));
    if (!early()) return;
    early()->asked_pass = pushed.asked_pass;
    AnnounceRound();
  } else if (is_sync()) {
    Consult(AwaitOf(0));  // If that push made its round whole, the next pull is to see the step.
  }
}

void RoundSource::Push(BatchData& batch, const Operands& operands) {
  // It is checked before anything is sent.
  std::optional<Call> pull;
  if (!operands.outputs.empty()) pull.emplace(connection()).Add({.outputs = operands.outputs});
  if (batch.grant->is_held() && Await(batch) && is_sync()) CheckWeights(batch, operands);
  const BatchData* next = FirstHeld(&batch);
  const bool pulls_at_once = next != nullptr && IsOpen(*next);
  if (batch.grant->is_held() &&
      Deliver(batch,
              pulls_at_once ? operands : Operands{operands.gradients, operands.assignments, {}}) &&
      pulls_at_once) {
    return connection().rounds().NoteBatchPushed(KeysOf(operands.outputs));
  }
  connection().rounds().NoteBatchPushed({});
  AwaitNext(batch, pull.has_value());
  if (!pull) return;
  pull->waiter().Renew();
  pull->Run();
}

void RoundSource::HandBack(const std::string& /*failure*/) {
  if (early()) Release(*std::exchange(early(), nullptr)->grant);
  NoteHolding(false);
  master().Leave();
}

}  // namespace gradwell
