#include "client/open.h"

#include "base/fail.h"
#include "base/log.h"
#include "client/catalogue.h"
#include "param/dtype.h"

namespace gradwell {
namespace {

// Looks among the parameters of this thread's Initialize() too.
std::shared_ptr<KnownParameter> Find(ClientCore& core, Call& call, std::string_view name) {
  const std::shared_ptr<Turn> turn = core.current_turn();
  std::shared_ptr<KnownParameter> known = turn != nullptr ? turn->Created(name) : nullptr;
  if (known) return known;
  known = FindParameter(call, name);
  if (!known) return nullptr;
  core.cluster().RelyOnState(call.waiter());
  core.ledger().NoteParameter(known->spec.name, known->creator);
  return known;
}

std::shared_ptr<KnownParameter> Create(ClientCore& core, Call& call, const Spec& spec,
                                       Bytes initial) {
  if (const std::shared_ptr<Turn> turn = core.current_turn())
    return turn->Create(call, spec, initial);
  for (;;) {
    try {
      Turn turn(core, call);
      if (std::shared_ptr<KnownParameter> known = Find(core, call, spec.name)) return known;
      std::shared_ptr<KnownParameter> created = turn.Create(call, spec, initial);
      turn.Finish(call);
      return created;
    } catch (const Superseded& error) {
      Log(LogLevel::kDebug, "trying again: {}", error.what());
    }
  }
}

}  // namespace

std::shared_ptr<const KnownParameter> FindVisible(ClientCore& core, std::string_view name) {
  Call call(core);
  return Find(core, call, name);
}

void CheckCanCreate(ClientCore& core, const Spec& spec) {
  try {
    spec.Validate();
    spec.CheckFits(core.cluster().routing()->shard_count());
  } catch (const InvalidArgument& error) {
    Fail("open {}: {}", Quoted(spec.name), error.what());
  }
}

std::shared_ptr<OpenParameter> OpenOrCreate(const std::shared_ptr<ClientCore>& core,
                                            const Spec& spec, Bytes initial) {
  CheckCanCreate(*core, spec);
  if (!spec.is_table && initial.size() != spec.bytes()) {
    Fail("open {}: shape {} of {} takes {} bytes, but the initial values have {}",
         Quoted(spec.name), ShapeText(spec.shape), DTypeName(spec.dtype), spec.bytes(),
         initial.size());
  }
  Call call(*core);
  std::shared_ptr<KnownParameter> known = Find(*core, call, spec.name);
  if (!known) known = Create(*core, call, spec, initial);
  if (!known->spec.SameIdentity(spec)) {
    Fail("open {}: it exists as {}, but was asked for as {} (use another name)", Quoted(spec.name),
         known->spec.Describe(), spec.Describe());
  }
  if (known->spec != spec) {
    WarnCaller("{} exists with another {}; keeping the stored one", Quoted(spec.name),
               known->spec.rule.lr != spec.rule.lr       ? "learning rate"
               : known->spec.init != spec.init           ? "initializer"
               : known->spec.retention != spec.retention ? "min_count, expire_after or max_rows"
                                                         : "optimizer setting");
  }
  return std::make_shared<OpenParameter>(core, std::move(known));
}

std::shared_ptr<OpenParameter> OpenExisting(const std::shared_ptr<ClientCore>& core,
                                            std::string_view name, bool is_table) {
  const std::string_view kind = is_table ? "table" : "tensor";
  Call call(*core);
  std::shared_ptr<KnownParameter> known = Find(*core, call, name);
  if (!known) Fail("there is no {} named {}", kind, Quoted(name));

  if (known->spec.is_table != is_table) {
    Fail("{} was asked for as a {}, but it is {}", Quoted(name), kind, known->spec.Describe());
  }
  return std::make_shared<OpenParameter>(core, std::move(known));
}

}  // namespace gradwell
