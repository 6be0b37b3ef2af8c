#include "shard/shard.h"

#include <algorithm>
#include <map>
#include <new>

#include "base/broken_rule.h"
#include "base/fail.h"
#include "gradwell/hash.h"
#include "param/sharding.h"
#include "param/trimming.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

using wire::Refusal;
using wire::Refused;

Bytes TakeInput(const wire::Part& part, Bytes& payload) {
  const Bytes input = payload.first(part.sent_bytes());
  payload = payload.subspan(wire::Padded(input.size()));
  return input;
}

// One for each thread and not for each shard, so that it stays in the cache.
HeldGroup& OpenGroup(const wire::Part& part, Bytes input) {
  thread_local HeldGroup group;
  group.Open(part, input);
  return group;
}

}  // namespace

void Shard::Execute(const wire::Request& request, const wire::Section& section, Bytes& payload,
                    Answers& answers, Progress& progress) {
  progress = {};
  const ParameterKey& parameter = progress.parameter;
  try {
    Position from = {section.number(), ParameterKey{section.from_parameter()},
                     section.from_block()};
    Mark* mark = section.number() == 0 ? nullptr : &marks_.ForWrite(request, section.number());
    if (mark != nullptr && mark->LeavesGap(from)) {
      throw Refused(Refusal::GAP, fmt::format("something before update {} of its stream is missing",
                                              from.number));
    }
    for (; progress.parts < section.parts_size(); ++progress.parts) {
      const wire::Part& part = section.parts(progress.parts);
      progress.parameter = ParameterKey{part.parameter()};
      const Bytes input = TakeInput(part, payload);
      if (!wire::IsWrite(part.action())) {
        Read(request, part, input, answers, progress);
        continue;
      }
      if (mark == nullptr || Position{from.number, parameter, part.block()} < from)
        Fail("a write is out of order, or has no number");
      from = part.tables() != 0
                 ? PushGroup(request.task(), part, input, from, *mark, answers, progress)
                 : WriteOnce(request.task(), part, input, from.number, *mark, answers);
    }
    if (mark == nullptr || !section.ends_update()) return;
    if (request.task().has_staged() && mark->whole_updates() == 0)
      rounds_.NoteWhole(request.task());
    if (request.has_task() && mark->next() < from.NextUpdate()) marks_.CountBatch(request.task());
    mark->AdvanceTo(from.NextUpdate());
    Evict();
  } catch (const Refused& refused) {
    throw Refused(refused.reason(), refused.what(), id_, parameter);
  } catch (const InvalidArgument& error) {
    throw Refused(Refusal::INVALID, error.what(), id_, parameter);
  } catch (const ResourceExhausted& error) {
    throw Refused(Refusal::OUT_OF_MEMORY, error.what(), id_, parameter);
  } catch (const std::bad_alloc&) {
    throw Refused(Refusal::OUT_OF_MEMORY, "the server is out of memory", id_, parameter);
  }
}

Position Shard::WriteOnce(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                          uint64_t number, Mark& mark, Answers& answers) {
  const bool frees = part.action() == wire::DECLARE || part.action() == wire::DISCARD ||
                     part.action() == wire::DROP || part.action() == wire::CONFIGURE ||
                     part.action() == wire::RESET_OPTIMIZER;
  if (frees && !answers.payload().empty()) Fail("it would free memory that the reply may use");
  const Position position = {number, ParameterKey{part.parameter()}, part.block()};
  const Position end = part.whole() ? position.AfterWholePart() : position.AfterPart();
  if (mark.next() < end || IsBroken(BrokenRule::kMarks)) {
    Write(task, part, input, part.whole() && mark.IsInside(position) ? mark.next().block : 0);
    answers.reply().set_applied(true);
  } else {
    answers.NoteDuplicate();
  }
  mark.AdvanceTo(end);
  return end;
}

// Two passes, so that the tables of the first are loaded side by side.
void Shard::FindTables(const wire::Part& part, size_t first, HeldGroup& group, Progress& progress) {
  const std::span<const wire::GroupEntry> entries = group.entries();
  for (size_t i = 0, next = 0; i < entries.size(); ++i) {
    const TableDirectory::Entry* const table =
        i < first ? nullptr : tables_.Find(entries[i].table, next);
    if (i >= first && table == nullptr) {
      progress.parameter = entries[i].table;
      Fail("it is {}", Find(entries[i].table).spec().Describe());
    }
    group.Add(table);
  }
  for (size_t i = first; i < entries.size(); ++i) {
    progress.parameter = entries[i].table;
    CheckTerm(group.table(i), part);
    group.Check(i);
  }
}

void Shard::PullGroup(const wire::Part& part, Bytes input, Answers& answers, Progress& progress) {
  HeldGroup& group = OpenGroup(part, input);
  FindTables(part, 0, group, progress);
  group.Locate();
  group.Pull(answers);
}

// Each table has its own position, as if it had come in a part of its own: another sender of the
// update may have grouped them differently.
Position Shard::PushGroup(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                          const Position& from, Mark& mark, Answers& answers, Progress& progress) {
  HeldGroup& group = OpenGroup(part, input);
  const std::span<const wire::GroupEntry> entries = group.entries();
  const auto start_of = [&](size_t i) { return Position{from.number, entries[i].table}; };
  if (start_of(0) < from) Fail("a write is out of order");
  size_t first = 0;
  for (; first < entries.size() && mark.next() >= start_of(first).AfterWholePart() &&
         !IsBroken(BrokenRule::kMarks);
       ++first) {
    answers.NoteDuplicate();
  }
  FindTables(part, first, group, progress);
  if (first < entries.size()) CheckDiskHasRoom(*pool_);

  const bool is_begun = first < entries.size() && mark.IsInside(start_of(first));
  const bool goes_one_by_one = task.has_staged() || is_begun;
  if (!goes_one_by_one) group.Locate();
  const DatasetSteps dataset_steps = marks_.StepsFor(task);
  for (size_t i = first; i < entries.size(); ++i) {
    progress.tables = static_cast<uint32_t>(i);
    progress.parameter = entries[i].table;
    if (goes_one_by_one) {
      Bytes own_input;
      const wire::Part own = group.Extract(i, own_input);
      WriteRest(task, own, own_input, is_begun && i == first ? mark.next().block : 0,
                group.table(i));
    } else {
      rounds_.CheckIsFree(entries[i].table);
      group.Push(i, dataset_steps);
    }
    mark.AdvanceTo(start_of(i).AfterWholePart());
    answers.reply().set_applied(true);
  }
  progress.tables = 0;
  return start_of(entries.size() - 1).AfterWholePart();
}

uint64_t Shard::HashRounds(const wire::Horizon& horizon) const {
  return rounds_.Hash([&](DatasetId id) { return !wire::IsBehind(horizon, marks_.SerialOf(id)); });
}

bool Shard::IsBefore(const wire::Round& round) const {
  return rounds_.IsBefore(round) && !wire::IsBehind(marks_.horizon(), round.serial());
}

// Its rows exist already, so only the scratch for the sums can be short of memory. A step that is
// half taken cannot be taken back, so that ends the process, and another copy goes on.
void Shard::Open(const wire::Round& round) {
  try {
    rounds_.Open(round, parameters_);
  } catch (const InvalidArgument& error) {
    throw Refused(Refusal::INVALID, error.what(), id_);
  } catch (const std::bad_alloc&) {
    std::terminate();
  }
  Evict();
}

// A table with a staged write keeps the rows that the write will need. Like a step of a round, this
// cannot be taken back.
void Shard::Evict() noexcept {
  evictions_.clear();
  if (is_partial_) return;
  for (const ParameterKey key : aging_) {
    HeldParameter* const table = parameter(key);
    if (table == nullptr || !table->spec().is_table || rounds_.HasStaged(key)) continue;
    Eviction eviction = {key};
    table->Evict(eviction.ids);
    if (!eviction.ids.empty()) evictions_.push_back(std::move(eviction));
  }
}

void Shard::Read(const wire::Request& request, const wire::Part& part, Bytes input,
                 Answers& answers, Progress& progress) {
  if (part.tables() != 0) return PullGroup(part, input, answers, progress);
  const uint64_t key = part.parameter();
  const auto answer = [&](uint64_t number) { answers.AppendNumber(part, number); };
  switch (part.action()) {
    case wire::IS_DONE: return answer(done_.IsDone(DoneKey{key}) ? 1 : 0);
    case wire::GET_RESULT: return GetResult(part, answers);
    case wire::GET_DIGEST: return answer(ParameterKey{key} == digest_key_ ? digest_ : 0);
    case wire::COUNT_BATCHES: return answer(marks_.AppliedBatches(request.task()));
    case wire::COUNT_UPDATES: return answer(marks_.AppliedUpdates(StreamId{key}));
    case wire::COUNT_ROUNDS: return answer(rounds_.applied(DatasetId{key}));
    case wire::COUNT_WHOLE_ROUNDS: return answer(rounds_.CountWhole(DatasetId{key}));
    case wire::COUNT_DATASET_STEPS:
      return answer(
          std::max(marks_.CountBegunSteps(DatasetId{key}), rounds_.applied(DatasetId{key})));
    case wire::GET_DROP:
      if (part.reply_bytes() != sizeof last_drop_) Fail("the answer is one drop");
      AsMutable<wire::PendingDrop>(answers.Append(sizeof last_drop_))[0] = last_drop_;
      return;
    case wire::LIST_PARAMETERS: return ListParameters(part, answers);
    case wire::DESCRIBE: return Describe(part, answers);
    default: return FindForTerm(part).Read(part, input, answers);
  }
}

void Shard::Write(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                  uint64_t applied_pieces) {
  switch (part.action()) {
    case wire::DECLARE: return Declare(part);
    case wire::NOTHING: return;
    case wire::TAKE_DIGEST:
      digest_key_ = ParameterKey{part.parameter()};
      digest_ = Digest();
      return;
    case wire::FENCE: return Fence(part);
    case wire::COMMIT: return Commit(part);
    case wire::DISCARD: return Discard(part);
    case wire::SEAL: return Seal(part);
    case wire::DROP: return Drop(part);
    case wire::CONFIGURE: return Configure(part);
    case wire::RESET_OPTIMIZER:
      return Rebuild(ParameterKey{part.parameter()}, FindForTerm(part).spec(),
                     /*keeps_state=*/false);
    case wire::NOTE_DONE: return NoteDone(part);
    case wire::PUT_RESULT:
      done_.PutResult(DoneKey{part.parameter()}, part.block(), AsText(input));
      return NoteDone(part);
    case wire::BEGIN_DATASET:
      for (const DatasetId old : marks_.Begin(DatasetId{part.parameter()}, part.details()))
        rounds_.Forget(old);
      return;
    case wire::STOP_DATASET:
      return marks_.Stop(DatasetId{part.parameter()}, part.details().serial());
    default: break;
  }
  HeldParameter& parameter = FindForTerm(part);
  WriteRest(task, part, parameter.Widened(part, input), applied_pieces, parameter);
}

void Shard::WriteRest(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                      uint64_t applied_pieces, HeldParameter& parameter) {
  if (applied_pieces == 0) return WriteValues(task, part, input, parameter);

  parameter.CheckWrite(part, input);
  Buffer rest;
  const wire::Part remainder = parameter.WithoutPieces(part, input, applied_pieces, rest);
  if (remainder.rows() > 0) WriteValues(task, remainder, rest.bytes(), parameter);
}

void Shard::WriteValues(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                        HeldParameter& parameter) {
  if (part.rows() > 0 && part.action() != wire::ERASE) CheckDiskHasRoom(*pool_);
  if (task.has_staged()) return rounds_.Stage(task, part, input, parameter);
  if (part.action() == wire::PUSH) rounds_.CheckIsFree(ParameterKey{part.parameter()});
  if (part.action() == wire::ERASE && rounds_.HasStaged(ParameterKey{part.parameter()})) {
    throw Refused(
        Refusal::IN_ROUNDS,
        "a round of a dataset with consistency sync is under way (erase rows between passes)");
  }
  parameter.Write(part, input, marks_.StepsFor(task));
}

void Shard::CheckTerm(const HeldParameter& parameter, const wire::Part& part) {
  if (Term{part.term()} != (parameter.sealed() ? Term::kNone : parameter.term()))
    RefuseAsSuperseded();
}

HeldParameter& Shard::Find(ParameterKey key) {
  const auto found = parameters_.find(key);
  if (found == parameters_.end()) {
    throw Refused(Refusal::UNKNOWN_PARAMETER, "it does not hold the parameter");
  }
  return found->second;
}

HeldParameter& Shard::FindForTerm(const wire::Part& part) {
  HeldParameter& parameter = Find(ParameterKey{part.parameter()});
  CheckTerm(parameter, part);
  return parameter;
}

wire::ShardHead Shard::SaveHead() const {
  wire::ShardHead head;
  std::map<ParameterKey, const HeldParameter*> in_order;
  for (const auto& [key, held] : parameters_) in_order[key] = &held;
  for (const auto& [key, held] : in_order) held->SaveHead(*head.add_parameters());
  head.set_latest_term(Number(latest_term_));
  done_.Save(head);
  if (last_drop_.term != Term::kNone) {
    wire::ShardHead::Drop& drop = *head.mutable_last_drop();
    drop.set_parameter(Number(last_drop_.parameter));
    drop.set_creator(Number(last_drop_.creator));
    drop.set_term(Number(last_drop_.term));
  }
  marks_.Save(head);
  rounds_.Save(head);
  return head;
}

void Shard::LoadHead(const wire::ShardHead& head) {
  HeldParameters before = std::exchange(parameters_, {});
  tables_.Clear();
  for (const wire::ShardHead::Parameter& saved : head.parameters()) {
    const ParameterKey key = KeyOf(saved.spec().name());
    if (saved.continued()) {
      if (!parameters_.insert(before.extract(key)).inserted)
        Fail("a snapshot continues a parameter that the one before it lacks");
    } else {
      before.erase(key);
      parameters_.try_emplace(key, wire::Decode(saved.spec()), Term{saved.term()}, id_,
                              shard_count_, *pool_);
    }
    tables_.Set(key, parameter(key));
    parameters_.at(key).LoadHead(saved);
    if (parameters_.at(key).spec().has_ages()) aging_.insert(key);
    if (!saved.sealed()) unsealed_.insert(key);
  }
  latest_term_ = Term{head.latest_term()};
  done_.Load(head);
  const wire::ShardHead::Drop& drop = head.last_drop();
  last_drop_ = {ParameterKey{drop.parameter()}, Term{drop.creator()}, Term{drop.term()}};
  marks_.Load(head);
  rounds_.Load(head, parameters_);
}

const HeldParameter* Shard::parameter(ParameterKey key) const {
  const auto found = parameters_.find(key);
  return found == parameters_.end() ? nullptr : &found->second;
}

HeldParameter* Shard::parameter(ParameterKey key) {
  return const_cast<HeldParameter*>(std::as_const(*this).parameter(key));
}

wire::ShardHead Shard::Freeze(FileId file, FileId base) {
  const bool only_changed = std::exchange(frozen_for_, file) == base && base != FileId::kNone &&
                            2 * Sum(&HeldParameter::changed_bytes) < bytes();
  replaced_while_frozen_.clear();
  is_frozen_ = true;
  wire::ShardHead head = SaveHead();
  for (wire::ShardHead::Parameter& saved : *head.mutable_parameters()) {
    parameters_.at(KeyOf(saved.spec().name())).Freeze(only_changed, saved);
  }
  return head;
}

void Shard::Thaw() {
  for (auto& [key, held] : parameters_) held.Thaw();
  replaced_while_frozen_.clear();
  is_frozen_ = false;
}

HeldParameter* Shard::frozen_parameter(ParameterKey key) {
  const auto found = replaced_while_frozen_.find(key);
  return found == replaced_while_frozen_.end() ? parameter(key) : &found->second;
}

size_t Shard::bytes() const { return Sum(&HeldParameter::bytes); }

size_t Shard::memory_bytes() const {
  return Sum(&HeldParameter::memory_bytes) + rounds_.memory_bytes();
}

size_t Shard::kept_bytes() const { return Sum(&HeldParameter::kept_bytes); }

size_t Shard::Sum(size_t (HeldParameter::*size)() const) const {
  size_t sum = 0;
  for (const auto& [key, held] : parameters_) sum += (held.*size)();
  return sum;
}

void Shard::LoadValues(const wire::Chunk& chunk, Bytes bytes) {
  const auto found = parameters_.find(ParameterKey{chunk.parameter()});
  if (found == parameters_.end())
    Fail("a snapshot has values of a parameter that it never declared");
  found->second.LoadValues(chunk, bytes);
}

uint64_t Shard::Digest() const {
  uint64_t sum = Hash(SaveHead().SerializeAsString());
  for (const auto& [key, held] : parameters_) sum += Mix64(Number(key), held.Digest());
  return sum | 1;
}

}  // namespace gradwell
