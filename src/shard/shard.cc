#include "shard/shard.h"

#include <algorithm>
#include <map>
#include <new>

#include "base/broken_rule.h"
#include "base/fail.h"
#include "gradwell/hash.h"
#include "param/sharding.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

using wire::Refusal;
using wire::Refused;

[[noreturn]] void RefuseAsSuperseded() {
  throw Refused(Refusal::SUPERSEDED, "another trainer has taken over the initialisation");
}

Bytes TakeInput(const wire::Part& part, Bytes& payload) {
  const Bytes input = payload.first(part.sent_bytes());
  payload = payload.subspan(wire::Padded(input.size()));
  return input;
}

void AnswerWith(uint64_t number, const wire::Part& part, Answers& answers) {
  if (part.reply_bytes() != sizeof number) Fail("the answer is one number");
  AsMutable<uint64_t>(answers.Append(sizeof number))[0] = number;
}

void CheckTerm(const HeldParameter& parameter, const wire::Part& part) {
  if (Term{part.term()} != (parameter.sealed() ? Term::kNone : parameter.term()))
    RefuseAsSuperseded();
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
  const bool frees = part.action() == wire::DECLARE || part.action() == wire::DISCARD;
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

  const bool is_begun = first < entries.size() && mark.IsInside(start_of(first));
  const bool goes_one_by_one = task.has_staged() || is_begun;
  if (!goes_one_by_one) group.Locate();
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
      group.Push(i);
    }
    mark.AdvanceTo(start_of(i).AfterWholePart());
    answers.reply().set_applied(true);
  }
  progress.tables = 0;
  return start_of(entries.size() - 1).AfterWholePart();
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
  if (part.action() == wire::HAS_COMMITTED) {
    const bool committed = committed_groups_.contains(ParameterKey{part.parameter()});
    return AnswerWith(committed ? 1 : 0, part, answers);
  }
  if (part.action() == wire::GET_DIGEST) {
    return AnswerWith(ParameterKey{part.parameter()} == digest_key_ ? digest_ : 0, part, answers);
  }
  if (part.action() == wire::COUNT_BATCHES) {
    return AnswerWith(marks_.AppliedBatches(request.task()), part, answers);
  }
  if (part.action() == wire::COUNT_UPDATES) {
    return AnswerWith(marks_.AppliedUpdates(StreamId{part.parameter()}), part, answers);
  }
  if (part.action() == wire::COUNT_ROUNDS) {
    return AnswerWith(rounds_.applied(DatasetId{part.parameter()}), part, answers);
  }
  if (part.action() == wire::LIST_PARAMETERS) return ListParameters(part, answers);
  if (part.action() != wire::DESCRIBE) return FindForTerm(part).Read(part, input, answers);
  const auto found = parameters_.find(ParameterKey{part.parameter()});
  if (found == parameters_.end() || !found->second.sealed()) return;
  wire::Description& description = *answers.reply().mutable_description();
  description.Clear();
  wire::Encode(found->second.spec(), *description.mutable_spec());
  description.set_term(Number(found->second.term()));
}

void Shard::ListParameters(const wire::Part& part, Answers& answers) const {
  if (part.reply_bytes() != sizeof(wire::IdPage)) Fail("the answer is one page");
  std::vector<uint64_t> keys;
  for (const auto& [key, held] : parameters_) {
    if (held.sealed() && Number(key) >= part.parameter()) keys.push_back(Number(key));
  }
  wire::IdPage& page = AsMutable<wire::IdPage>(answers.Append(sizeof(wire::IdPage)))[0];
  page = {.page_count = DivideUp(keys.size(), page.ids.size()),
          .size = std::min(keys.size(), page.ids.size())};
  std::partial_sort_copy(keys.begin(), keys.end(), page.ids.begin(), page.ids.end());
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
  if (task.has_staged()) return rounds_.Stage(task, part, input, parameter);
  if (part.action() == wire::PUSH) rounds_.CheckIsFree(ParameterKey{part.parameter()});
  if (part.action() == wire::ERASE && rounds_.HasStaged(ParameterKey{part.parameter()})) {
    throw Refused(
        Refusal::IN_ROUNDS,
        "a round of a dataset with consistency sync is under way (erase rows between passes)");
  }
  parameter.Write(part, input);
}

void Shard::Declare(const wire::Part& part) {
  const Term term{part.term()};
  const ParameterKey key{part.parameter()};
  Spec spec = wire::Decode(part.spec());
  if (term == Term::kNone || key != KeyOf(spec.name)) Fail("the declaration is malformed");
  if (id_ == kCatalogueShard && term < latest_term_) RefuseAsSuperseded();
  const HeldParameter* old = parameter(key);
  if (old != nullptr && (old->sealed() || old->term() > term)) RefuseAsSuperseded();
  spec.CheckFits(shard_count_);
  if (spec.has_ages()) aging_.insert(key);
  unsealed_.insert(key);
  parameters_.insert_or_assign(key,
                               HeldParameter(std::move(spec), term, id_, shard_count_, *pool_));
  tables_.Set(key, parameter(key));
  latest_term_ = std::max(latest_term_, term);
}

void Shard::Discard(const wire::Part& part) {
  const auto found = parameters_.find(ParameterKey{part.parameter()});
  if (found == parameters_.end() || found->second.sealed()) return;
  if (found->second.term() > Term{part.term()}) return;
  tables_.Set(found->first, nullptr);
  parameters_.erase(found);
}

void Shard::Fence(const wire::Part& part) {
  if (Term{part.term()} < latest_term_) RefuseAsSuperseded();
  latest_term_ = Term{part.term()};
}

void Shard::Commit(const wire::Part& part) {
  Fence(part);
  committed_groups_.insert(ParameterKey{part.parameter()});
  std::erase_if(unsealed_, [this](ParameterKey key) {
    HeldParameter* const held = parameter(key);
    if (held != nullptr && held->term() == latest_term_) held->Seal();
    return held == nullptr || held->sealed();
  });
}

void Shard::Seal(const wire::Part& part) {
  HeldParameter& parameter = Find(ParameterKey{part.parameter()});
  if (parameter.term() != Term{part.term()}) {
    throw Refused(Refusal::UNKNOWN_PARAMETER, "it holds another parameter of that name");
  }
  parameter.Seal();
  unsealed_.erase(ParameterKey{part.parameter()});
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
  for (const ParameterKey group : committed_groups_) head.add_committed_groups(Number(group));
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
  committed_groups_.clear();
  latest_term_ = Term{head.latest_term()};
  for (const uint64_t group : head.committed_groups())
    committed_groups_.insert(ParameterKey{group});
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
  wire::ShardHead head = SaveHead();
  for (wire::ShardHead::Parameter& saved : *head.mutable_parameters()) {
    parameters_.at(KeyOf(saved.spec().name())).Freeze(only_changed, saved);
  }
  return head;
}

void Shard::Thaw() {
  for (auto& [key, held] : parameters_) held.Thaw();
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
