#include "shard/shard.h"

#include <new>

#include "base/fail.h"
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

}  // namespace

void Shard::Execute(const wire::Request& request, const wire::Section& section, Bytes& payload,
                    Answers& answers) {
  ParameterKey parameter{};
  try {
    Position from = {section.number(), ParameterKey{section.from_parameter()},
                     section.from_block()};
    Mark* mark = section.number() == 0 ? nullptr : &marks_.ForWrite(request, section.number());
    if (mark != nullptr && mark->LeavesGap(from)) {
      throw Refused(Refusal::GAP, fmt::format("something before update {} of its stream is missing",
                                              from.number));
    }
    for (const wire::Part& part : section.parts()) {
      parameter = ParameterKey{part.parameter()};
      const Bytes input = TakeInput(part, payload);
      if (!wire::IsWrite(part.action())) {
        Read(request, part, input, answers);
        continue;
      }
      const Position position = {from.number, parameter, part.block()};
      if (mark == nullptr || position < from) Fail("a write is out of order, or has no number");
      const bool frees = part.action() == wire::DECLARE || part.action() == wire::DISCARD;
      if (frees && !answers.payload().empty()) Fail("it would free memory that the reply may use");
      if (!mark->Covers(position)) {
        Write(part, input);
        answers.reply().set_applied(true);
      }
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

void Shard::Read(const wire::Request& request, const wire::Part& part, Bytes input,
                 Answers& answers) {
  if (part.action() == wire::HAS_COMMITTED) {
    const bool committed = committed_groups_.contains(ParameterKey{part.parameter()});
    return AnswerWith(committed ? 1 : 0, part, answers);
  }
  if (part.action() == wire::COUNT_BATCHES) {
    return AnswerWith(marks_.AppliedBatches(request.task()), part, answers);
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
    case wire::NOTHING: return;
    case wire::FENCE: return Fence(part);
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
  if (id_ == kCatalogueShard && term < latest_term_) RefuseAsSuperseded();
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

void Shard::Fence(const wire::Part& part) {
  if (Term{part.term()} < latest_term_) RefuseAsSuperseded();
  latest_term_ = Term{part.term()};
}

void Shard::Commit(const wire::Part& part) {
  Fence(part);
  committed_groups_.insert(ParameterKey{part.parameter()});
  for (auto& [key, parameter] : parameters_) {
    if (parameter.term() == latest_term_) parameter.Seal();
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
