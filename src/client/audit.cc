#include "client/audit.h"

#include "base/fail.h"
#include "client/catalogue.h"
#include "membership/keys.h"

namespace gradwell {
namespace {

bool HasUpdates(Call& call, StreamId stream, const std::vector<uint64_t>& acknowledged) {
  const std::vector<uint64_t> applied =
      call.AskEveryShard(wire::COUNT_UPDATES, ParameterKey{Number(stream)});
  return std::equal(applied.begin(), applied.end(), acknowledged.begin(), std::greater_equal());
}

// Finding a parameter also seals it wherever the checkpoint caught it unsealed.
std::string FindUndone(ClientCore& core, Call& call, const Ledger::Contents& ledger) {
  IsInitialized(call, {});  // Waits for the restore, even if there is nothing else to ask.
  for (const auto& [name, creator] : ledger.parameters) {
    const std::shared_ptr<KnownParameter> found = FindParameter(call, name);
    if (!found || found->creator != creator) return "the creation of " + Quoted(name);
    call.waiter().Renew();
  }
  if (ledger.forgot_streams) return "what may have been this client's updates";
  for (const auto& [stream, acknowledged] : ledger.streams) {
    if (!HasUpdates(call, stream, acknowledged))
      return "updates that this client made without a batch";
    call.waiter().Renew();
  }
  for (const std::string& name : ledger.ended_datasets) {
    const std::optional<Entry> queue =
        core.membership().store().Get(keys::kQueues + name, call.waiter());
    if (!queue || !Decode<QueueRecord>(*queue).ended()) return "the end of dataset " + Quoted(name);
  }
  return {};
}

}  // namespace

void AuditAfterRewind(ClientCore& core, Waiter& waiter) {
  for (;;) {
    const Generation generation = core.cluster().routing()->generation;
    Call call(core, Call::Audit::kSkip);
    call.waiter() = waiter;
    const std::string undone = FindUndone(core, call, core.ledger().BeginAudit(generation));
    waiter = call.waiter();
    if (core.cluster().routing()->generation != generation) continue;
    const std::shared_ptr<const Roster> roster = core.membership().roster();
    if (!roster->placement || roster->placement->origin.empty()) {
      core.ledger().FailAudit(
          "every copy of a shard was lost with no checkpoint yet, so the cluster has started again "
          "from nothing (connect again)");
    }
    if (undone.empty()) return core.ledger().Pass(generation);
    core.ledger().FailAudit(
        fmt::format("every copy of a shard was lost, and the cluster went back to {}, which undid "
                    "{} (connect again to go on from there)",
                    roster->placement->origin, undone));
  }
}

Generation AwaitGeneration(ClientCore& core) {
  for (Call call(core);;) {
    const Generation generation = core.cluster().routing()->generation;
    IsInitialized(call, {});
    if (core.cluster().routing()->generation == generation) return generation;
  }
}

}  // namespace gradwell
