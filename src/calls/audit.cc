#include "calls/audit.h"

#include "base/fail.h"
#include "calls/find.h"
#include "membership/extensions.h"
#include "records/done_keys.h"

namespace gradwell {
namespace {

bool HasUpdates(Call& call, StreamId stream, const std::vector<uint64_t>& acknowledged) {
  const std::vector<uint64_t> applied =
      call.AskEveryShard(wire::COUNT_UPDATES, ParameterKey{Number(stream)});
  return std::equal(applied.begin(), applied.end(), acknowledged.begin(), std::greater_equal());
}

// Finding a parameter also seals it wherever the checkpoint caught it unsealed.
std::string FindUndone(ClusterConnection& connection, Call& call, const Ledger::Contents& ledger) {
  IsDone(call, {});  // Waits for the restore, even if there is nothing else to ask.
  for (const auto& [name, creator] : ledger.parameters) {
    const std::shared_ptr<KnownParameter> found = FindParameter(call, name);
    if ((!found || found->creator != creator) && !IsDone(call, done_keys::Dropped(name, creator)))
      return "the creation of " + Quoted(name);
    call.waiter().Renew();
  }
  std::vector<DoneKey> keys;
  for (const auto& [key, what] : ledger.done) keys.push_back(key);
  const std::vector<bool> are_done = AreDone(call, keys);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!are_done[i]) return ledger.done.at(keys[i]);
  }
  if (ledger.forgot_streams) return "what may have been this client's updates";
  for (const auto& [stream, acknowledged] : ledger.streams) {
    if (!HasUpdates(call, stream, acknowledged))
      return "updates that this client made without a batch";
    call.waiter().Renew();
  }
  if (ledger.ended_datasets.empty()) return {};
  // One that is no longer listed has ended for good, and one that is revived had ended too.
  for (const Extension& each : ReadExtensions(connection.membership().store(), call.waiter())) {
    if (!each.queue.ended() && each.queue.revivals == 0 &&
        std::ranges::count(ledger.ended_datasets, std::pair(each.name, each.record.dataset)) != 0)
      return "the end of dataset " + Quoted(each.name);
  }
  return {};
}

}  // namespace

void AuditAfterRewind(ClusterConnection& connection, Waiter& waiter) {
  for (;;) {
    const Generation generation = connection.cluster().routing()->generation;
    Call call(connection, Call::Audit::kSkip);
    call.waiter() = waiter;
    const std::string undone =
        FindUndone(connection, call, connection.ledger().BeginAudit(generation));
    waiter = call.waiter();
    if (connection.cluster().routing()->generation != generation) continue;
    const std::shared_ptr<const Roster> roster = connection.membership().roster();
    if (!roster->placement || roster->placement->origin.empty()) {
      connection.ledger().FailAudit(
          "every copy of a shard was lost with no checkpoint yet, so the cluster has started again "
          "from nothing (connect again)");
    }
    if (undone.empty()) return connection.ledger().Pass(generation);
    connection.ledger().FailAudit(
        fmt::format("every copy of a shard was lost, and the cluster went back to {}, which undid "
                    "{} (connect again to go on from there)",
                    roster->placement->origin, undone));
  }
}

Generation AwaitGeneration(ClusterConnection& connection) {
  for (Call call(connection);;) {
    const Generation generation = connection.cluster().routing()->generation;
    IsDone(call, {});
    if (connection.cluster().routing()->generation == generation) return generation;
  }
}

}  // namespace gradwell
