#include "shard/shard.h"

#include <new>

#include "base/fail.h"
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

}  // namespace

void Shard::Execute(StreamId stream, const wire::Section& section, Bytes& payload,
                    Answers& answers) {
  ParameterKey parameter{};
  try {
    Position from = {section.number(), ParameterKey{section.from_parameter()},
                     section.from_block()};
    Mark* mark = section.number() == 0 ? nullptr : &marks_[stream];
    if (mark != nullptr && mark->LeavesGap(from)) {
      throw Refused(Refusal::GAP, fmt::format("something before update {} of its stream is missing",
                                              from.number));
    }
    for (const wire::Part& part : section.parts()) {
      parameter = ParameterKey{part.parameter()};
      const Bytes input = TakeInput(part, payload);
      if (!wire::IsWrite(part.action())) {
        Read(part, input, answers);
        continue;
      }
      const Position position = {from.number, parameter, part.block()};
      if (mark == nullptr || position < from) Fail("a write is out of order, or has no number");
      const bool frees = part.action() == wire::DECLARE || part.action() == wire::DISCARD;
      if (frees && !answers.payload().empty()) Fail("it would free memory that the reply may use");
      if (!mark->Covers(position)) Write(part, input);
      from = position.AfterPart();
      mark->AdvanceTo(from);
    }
    if (mark != nullptr && section.ends_update()) mark->AdvanceTo(from.NextUpdate());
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

void Shard::Read(const wire::Part& part, Bytes input, Answers& answers) {
  if (part.action() == wire::HAS_COMMITTED && part.reply_bytes() == sizeof(uint64_t)) {
    const bool committed = committed_groups_.contains(ParameterKey{part.parameter()});
    AsMutable<uint64_t>(answers.Append(sizeof(uint64_t)))[0] = committed ? 1 : 0;
    return;
  }
  if (part.action() != wire::DESCRIBE) return FindForTerm(part).Read(part, input, answers);
  const auto found = parameters_.find(ParameterKey{part.parameter()});
  if (found == parameters_.end() || !found->second.sealed()) return;
  wire::Description& description = *answers.reply().mutable_description();
  description.Clear();
  wire::Encode(found->second.spec(), *description.mutable_spec());
  description.set_term(Number(found->second.term()));
}

void Shard::Write(const wire::Part& part, Bytes input) {
  switch (part.action()) {
    case wire::DECLARE: return Declare(part);
    case wire::COMMIT: return Commit(part);
    case wire::DISCARD: return Discard(part);
    case wire::SEAL: return Seal(part);
    default: return FindForTerm(part).Write(part, input);
  }
}

void Shard::Declare(const wire::Part& part) {
  const Term term{part.term()};
  const ParameterKey key{part.parameter()};
  Spec spec = wire::Decode(part.spec());
  if (term == Term::kNone || key != KeyOf(spec.name)) Fail("the declaration is malformed");
  if (const auto old = parameters_.find(key); old != parameters_.end()) {
    if (old->second.sealed() || old->second.term() > term) RefuseAsSuperseded();
    // Freed first, so that the two need not fit in memory together. The older term is fenced even
    // so.
    latest_term_ = std::max(latest_term_, term);
    parameters_.erase(old);
  }
  parameters_.try_emplace(key, std::move(spec), term, id_, shard_count_, *pool_);
  latest_term_ = std::max(latest_term_, term);
}

void Shard::Discard(const wire::Part& part) {
  const auto found = parameters_.find(ParameterKey{part.parameter()});
  if (found == parameters_.end() || found->second.sealed()) return;
  if (found->second.term() == Term{part.term()}) parameters_.erase(found);
}

void Shard::Commit(const wire::Part& part) {
  const Term term{part.term()};
  if (term < latest_term_) RefuseAsSuperseded();
  committed_groups_.insert(ParameterKey{part.parameter()});
  latest_term_ = term;
  for (auto& [key, parameter] : parameters_) {
    if (parameter.term() == term) parameter.Seal();
  }
}

void Shard::Seal(const wire::Part& part) {
  HeldParameter& parameter = Find(part);
  if (parameter.term() != Term{part.term()}) {
    throw Refused(Refusal::UNKNOWN_PARAMETER, "it holds another parameter of that name");
  }
  parameter.Seal();
}

HeldParameter& Shard::Find(const wire::Part& part) {
  const auto found = parameters_.find(ParameterKey{part.parameter()});
  if (found == parameters_.end()) {
    throw Refused(Refusal::UNKNOWN_PARAMETER, "it does not hold the parameter");
  }
  return found->second;
}

HeldParameter& Shard::FindForTerm(const wire::Part& part) {
  HeldParameter& parameter = Find(part);
  if (Term{part.term()} != (parameter.sealed() ? Term::kNone : parameter.term())) {
    RefuseAsSuperseded();
  }
  return parameter;
}

}  // namespace gradwell
