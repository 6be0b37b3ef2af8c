#include "calls/call.h"

#include <algorithm>
#include <cfloat>

#include "base/broken_rule.h"
#include "base/fail.h"
#include "calls/audit.h"
#include "calls/find.h"
#include "param/dtype.h"
#include "param/kernels.h"
#include "param/sharding.h"
#include "records/done_keys.h"

namespace gradwell {
namespace {

// The words that errors use for an action and its array.
struct Wording {
  std::string_view verb;
  std::string_view array;
};

Wording WordingOf(wire::Action action) {
  if (action == wire::PUSH) return {"push to", "gradients"};
  if (action == wire::ASSIGN) return {"assign to", "values"};
  if (action == wire::ERASE) return {"erase from", "ids"};
  return {"pull from", "outputs"};
}

template <class... Args>
[[noreturn]] void Reject(wire::Action action, const Spec& spec, fmt::format_string<Args...> format,
                         Args&&... args) {
  Fail("{} {}: {}", WordingOf(action).verb, Quoted(spec.name),
       fmt::format(format, std::forward<Args>(args)...));
}

void CheckIdCount(wire::Action action, const Spec& spec, size_t id_count) {
  if (id_count > kMaxIds) {
    Reject(action, spec, "{} ids are more than the {} of one call", id_count, kMaxIds);
  }
}

template <class View>
void CheckArray(wire::Action action, const Spec& spec, size_t id_count, const View& view) {
  const std::string_view array = WordingOf(action).array;
  const std::string_view kind = spec.is_table ? "table" : "tensor";
  if (view.dtype() != spec.dtype) {
    Reject(action, spec, "{} are {}, but the {} is {}", array, DTypeName(view.dtype()), kind,
           DTypeName(spec.dtype));
  }
  const size_t element_bytes = DTypeSize(spec.dtype);
  if (view.bytes().size() % element_bytes != 0 ||
      reinterpret_cast<uintptr_t>(view.bytes().data()) % element_bytes != 0) {
    Reject(action, spec, "{} are not whole, aligned {} elements", array, DTypeName(spec.dtype));
  }
  const size_t count = view.bytes().size() / element_bytes;
  if (const std::optional<Shape>& shape = view.shape()) {
    if (!spec.is_table && *shape != spec.shape) {
      Reject(action, spec, "{} have shape {}, but the tensor's is {}", array, ShapeText(*shape),
             ShapeText(spec.shape));
    }
    if (spec.is_table && (shape->empty() || shape->back() != spec.shape[0])) {
      Reject(action, spec, "{} have shape {}, but the table's dim is {}", array, ShapeText(*shape),
             spec.shape[0]);
    }
    if (CountElements(*shape) != count) {
      Reject(action, spec, "{} have shape {}, but {} elements", array, ShapeText(*shape), count);
    }
  }
  if (!spec.is_table && count != spec.elements()) {
    Reject(action, spec, "{} have {} elements, but the tensor's shape is {}", array, count,
           ShapeText(spec.shape));
  }
  if (spec.is_table && count != id_count * spec.elements()) {
    Reject(action, spec, "{} have {} elements, but {} ids at dim {} need {}", array, count,
           id_count, spec.elements(), id_count * spec.elements());
  }
  CheckIdCount(action, spec, id_count);
}

bool IsFinite(const ArrayView& values) {
  if (values.dtype() == DType::kFloat32) return AllWithin(As<float>(values.bytes()), FLT_MAX);
  return values.dtype() != DType::kFloat64 || AllWithin(As<double>(values.bytes()), DBL_MAX);
}

template <class View>
std::vector<OpenOperand<View>> Opened(const std::vector<Operand<View>>& operands) {
  std::vector<OpenOperand<View>> opened;
  opened.reserve(operands.size());
  for (const auto& [parameter, ids, values] : operands)
    opened.push_back({&OpenParameter::Of(parameter), ids.span(), values});
  return opened;
}

size_t CountOf(const RowIds& ids) {
  const DistinctIds* const* distinct = std::get_if<const DistinctIds*>(&ids);
  return distinct != nullptr ? (*distinct)->size()
                             : std::get<std::span<const uint64_t>>(ids).size();
}

// Sums of duplicates can overflow where no single gradient does, but only values that are enormous
// make it worth computing them early to see.
bool SumsAreFinite(std::span<const float> values, size_t id_count, RowBatch& batch,
                   uint32_t shard_count) {
  if (AllWithin(values, FLT_MAX / 4 / static_cast<float>(id_count + 1))) return true;
  std::vector<float> sums;
  for (uint32_t shard = 0; shard < shard_count; ++shard) {
    const IdRange range = batch.Merge(ShardId{shard});
    sums.resize(range.count * batch.dim());
    batch.Gather(ShardId{shard}, range, values.data(), RowBatch::Duplicates::kSum, sums.data());
    if (!AllWithin(sums, FLT_MAX)) return false;
  }
  return true;
}

void CheckWholePartsFit(wire::Action action, const Spec& spec, RowBatch& batch,
                        uint32_t shard_count) {
  const size_t most_rows = wire::kMaxWholePartBytes / (spec.bytes() + sizeof(uint64_t));
  if (batch.ids().size() <= most_rows) return;
  for (uint32_t shard = 0; shard < shard_count; ++shard) {
    if (const size_t rows = batch.Merge(ShardId{shard}).count; rows > most_rows) {
      Reject(action, spec,
             "the batch has {} distinct ids for shard {}, and at this dim the limit is {} (use a "
             "smaller batch_size, or more shards)",
             rows, shard, most_rows);
    }
  }
}

}  // namespace

Operands Operands::Of(const Gradients& gradients, const Assignments& assignments,
                      const Outputs& outputs) {
  return {Opened(gradients), Opened(assignments), Opened(outputs)};
}

Call::Call(ClusterConnection& connection, Audit audit)
    : connection_(&connection),
      waiter_(connection.NewWaiter()),
      session_(connection.TakeSession()),
      plan_(&session_->NewPlan()) {
  if (audit == Audit::kFirst) options_.audit = [this] { AuditAfterRewind(*connection_, waiter_); };
}

Call::~Call() { connection_->ReturnSession(std::move(session_)); }

void Call::CheckOwner(const OpenParameter& parameter) const {
  if (&parameter.connection() != connection_) {
    Fail("{} was opened through another client", Quoted(parameter.spec().name));
  }
  if (connection_->openings().WasDropped(parameter.target().key, parameter.creator()))
    FailAsDropped(parameter.spec().name);
}

void Call::Write(const OpenParameter& parameter, wire::Action action, IdView ids,
                 const ArrayView& values) {
  AddWrite(parameter, action, ids.span(), values);
}

void Call::Read(const OpenParameter& parameter, IdView ids, const MutableArrayView& out) {
  AddRead(parameter, ids.span(), out);
}

void Call::AddWrite(const OpenParameter& parameter, wire::Action action, const RowIds& ids,
                    const ArrayView& values) {
  const Spec& spec = parameter.spec();
  CheckOwner(parameter);
  CheckArray(action, spec, CountOf(ids), values);
  written_.push_back(parameter.target());
  const bool is_push = action == wire::PUSH;
  pushes_ |= is_push;
  if (is_push && IsFloat(spec.dtype) && spec.rule.kind == RuleKind::kNone) {
    Reject(action, spec, "it has no optimizer, so it can only be assigned");
  }
  // The shards cannot tell, until a batch has had a gradient for it.
  if (is_push && options_.task.stream == nullptr && IsFloat(spec.dtype) &&
      connection_->rounds().WasPulledForBatch(parameter.target().key)) {
    Reject(action, spec,
           "it was pulled for a batch with consistency sync, so it takes no plain push (push with "
           "the batch)");
  }
  const bool check = is_push && connection_->options().check_finite;
  plan_->set_bfloat16(connection_->options().wire == WireType::kBFloat16);
  bool finite = true;
  if (spec.is_table) {
    pushes_to_table_ |= is_push;
    const std::span<const float> rows = As<float>(values.bytes());
    if (!is_push && spec.storage == Storage::kFloat16 && !AllWithin(rows, kLargestFloat16))
      Reject(action, spec, "float16 holds only numbers from -65504 to 65504 (use bfloat16)");
    const bool is_batch = options_.task.stream != nullptr;
    if (is_batch && !IsBroken(BrokenRule::kWholeParts)) plan_->KeepTablesWhole();
    RowBatch& batch = plan_->WriteRows(parameter.target(), action, ids, rows);
    if (is_batch) CheckWholePartsFit(action, spec, batch, plan_->shard_count());
    finite = !check || SumsAreFinite(rows, CountOf(ids), batch, plan_->shard_count());
  } else {
    plan_->WriteBlocks(parameter.target(), action, values.bytes());
    finite = !check || IsFinite(values);
  }
  if (!finite) Reject(action, spec, "gradients hold a NaN or an infinity; nothing was applied");
}

void Call::AddRead(const OpenParameter& parameter, const RowIds& ids, const MutableArrayView& out) {
  CheckOwner(parameter);
  CheckArray(wire::PULL, parameter.spec(), CountOf(ids), out);
  read_.push_back(parameter.target().key);
  plan_->set_bfloat16(connection_->options().wire == WireType::kBFloat16 &&
                      !parameter.pulls_exactly());
  if (parameter.spec().is_table) {
    plan_->ReadRows(parameter.target(), ids, AsMutable<float>(out.bytes()));
  } else {
    plan_->ReadBlocks(parameter.target(), out.bytes());
  }
}

void Call::Add(const Operands& operands) {
  for (const auto& [parameter, ids, values] : operands.gradients)
    AddWrite(*parameter, wire::PUSH, ids, values);
  for (const auto& [parameter, ids, values] : operands.assignments)
    AddWrite(*parameter, wire::ASSIGN, ids, values);
  for (const auto& [parameter, ids, out] : operands.outputs) AddRead(*parameter, ids, out);
}

void Call::Erase(const OpenParameter& table, IdView ids) {
  CheckOwner(table);
  CheckIdCount(wire::ERASE, table.spec(), ids.span().size());
  written_.push_back(table.target());
  plan_->WriteRows(table.target(), wire::ERASE, ids.span(), {});
}

void Call::SetRate(const OpenParameter& parameter, const Schedule& lr,
                   const std::optional<wire::SchedulerPosition>& position) {
  const Spec& spec = parameter.spec();
  CheckOwner(parameter);
  Rule rule = spec.rule;
  if (rule.kind == RuleKind::kNone)
    Fail("set the rate of {}: it has no optimizer", Quoted(spec.name));
  rule.lr = lr;
  rule.Validate();
  written_.push_back(parameter.target());
  wire::Details& details = NewDetails();
  wire::Encode(lr, *details.mutable_rate());
  if (position) *details.mutable_position() = *position;
  for (const ShardId shard : HoldersOf(spec, plan_->shard_count())) {
    plan_->Add(shard,
               {.action = wire::SET_RATE, .target = parameter.target(), .details = &details});
  }
}

void Call::Run() { RunAndClear(false); }

void Call::RunChore() { RunAndClear(true); }

bool Call::RunFollowUp() {
  StayIn(generation());
  try {
    RunChore();
  } catch (const VoidGrant&) {
    return false;
  }
  return true;
}

std::vector<uint64_t> Call::AskEveryShard(wire::Action action, ParameterKey key) {
  std::vector<uint64_t> numbers(plan_->shard_count());
  for (uint32_t shard = 0; shard < numbers.size(); ++shard) {
    plan_->Add(ShardId{shard},
               {.action = action, .target = {.key = key}, .answer = BytesOf(numbers[shard])});
  }
  Run();
  return numbers;
}

uint64_t Call::AskShard(ShardId shard, wire::Action action, const Target& target) {
  uint64_t number = 0;
  plan_->Add(shard, {.action = action, .target = target, .answer = BytesOf(number)});
  Run();
  return number;
}

void Call::RunAndClear(bool is_chore) {
  const auto clear = [this] {
    plan_->Clear();
    options_.only_in.reset();
  };
  options_.is_chore = is_chore;
  try {
    RunPlan();
  } catch (const InvalidArgument&) {
    clear();
    throw;
  } catch (...) {
    connection_->CountOutage();
    clear();
    throw;
  }
  clear();
}

void Call::RunPlan() {
  // A shard would take the second write to a position for a resend, and drop it.
  std::sort(written_.begin(), written_.end(),
            [](const Target& a, const Target& b) { return a.key < b.key; });
  const auto twice =
      std::adjacent_find(written_.begin(), written_.end(),
                         [](const Target& a, const Target& b) { return a.key == b.key; });
  if (twice != written_.end()) {
    Reject(wire::PUSH, *twice->spec, "it is named twice in one call (combine its gradients first)");
  }
  if (options_.task.batch != 0 && !pushes_to_table_) {
    for (uint32_t shard = 0; shard < plan_->shard_count(); ++shard)
      plan_->Add(ShardId{shard}, {wire::NOTHING});
  }
  options_.rounds = connection_->rounds().named();
  try {
    session_->Run(options_, waiter_);
    if (has_written()) connection_->progress().CountWrite(pushes_);
    if (!read_.empty())
      connection_->rounds().NotePull(session_->generation(), options_.rounds, read_);
  } catch (const wire::Refused& refused) {
    Explain(refused);
  } catch (const VoidGrant&) {
    throw;
  } catch (const Error&) {
    RethrowAfterChange(Consequence());
  }
}

std::string_view Call::Consequence() const {
  if (!has_written()) return "";
  return options_.task.stream != nullptr
             ? "; the batch was possibly applied in part, and pushing it again applies the rest"
             : "; the update was possibly applied in part";
}

void Call::CheckWasNotDropped(const Spec& spec) const {
  Call call(*connection_, Audit::kSkip);
  if (!IsDone(call, done_keys::Dropped(spec.name, Term::kNone))) return;
  if (!has_written()) FailAsDropped(spec.name);
  Fail<Error>("{} has been dropped{}", Quoted(spec.name), Consequence());
}

// Only a serving replica's refusal becomes an InvalidArgument, which promises that nothing changed.
// Shards whose replies are still on their way may have taken their parts, and a batch has a part
// for every shard.
void Call::Explain(const wire::Refused& refused) const {
  const Spec* const spec = plan_->SpecOf(refused.shard(), refused.parameter());
  const std::string subject = spec != nullptr ? Quoted(spec->name) : "a request";
  const std::string message = fmt::format("{} refused {}: {}", session_->Describe(refused.shard()),
                                          subject, refused.what());
  switch (refused.reason()) {
    case wire::Refusal::READ_ONLY: throw InvalidArgument(refused.what());
    case wire::Refusal::OUT_OF_MEMORY: Fail<ResourceExhausted>("{}{}", message, Consequence());
    case wire::Refusal::UNKNOWN_PARAMETER:
      if (is_read_only()) throw InvalidArgument(message);
      if (spec != nullptr) CheckWasNotDropped(*spec);
      connection_->cluster().NoteLoss(refused.shard());
      Fail<DataLoss>("{}, so it has {}", message,
                     connection_->fixed_cluster() != nullptr
                         ? "restarted and lost its state (restart every server)"
                         : "been rewound to before its creation (connect again)");
    case wire::Refusal::SUPERSEDED: Fail<Superseded>("{}{}", message, Consequence());
    case wire::Refusal::GAP: Fail<VoidGrant>("{}{}", message, Consequence());
    case wire::Refusal::STOPPED: throw DatasetStopped(message);
    default: Fail<Error>("{}{}", message, Consequence());
  }
}

}  // namespace gradwell
