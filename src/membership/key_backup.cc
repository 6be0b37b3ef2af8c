#include "membership/key_backup.h"

#include <algorithm>

#include "base/log.h"
#include "base/random.h"
#include "records/keys.h"
#include "store/confirmed_commit.h"

namespace gradwell {
namespace {

struct StoreIsStale {};

// Keys that have a lease are left to their processes, which write them again if they are alive.
std::vector<Transaction> CutIntoTransactions(const Mirror& mirror, const KeySpace& space) {
  std::vector<Transaction> transactions;
  size_t bytes = 0;
  for (const auto& [key, entry] : mirror.entries()) {
    if (entry.lease != LeaseId::kNone) continue;
    Transaction::Put put = space.WriteBack(entry);
    const size_t size = put.key.size() + put.value.size();
    if (transactions.empty() || transactions.back().puts.size() == Transaction::kMaxOperations ||
        bytes + size > Transaction::kMaxBytes / 2) {
      transactions.push_back({.guards = {{put.key}}});
      bytes = 0;
    }
    bytes += size;
    transactions.back().puts.push_back(std::move(put));
  }
  return transactions;
}

}  // namespace

KeyBackup::KeyBackup(Store& keys, StoreClient& etcd, RestoreDetector& detector)
    : etcd_(&etcd),
      detector_(&detector),
      mirror_(keys, ""),
      worker_([this](const StopSignal& stop) { Run(stop); }) {}

void KeyBackup::Run(const StopSignal& stop) {
  const std::function<void()> until_stale = [&] {
    stop.ThrowIfRaised();
    if (detector_->stale()) throw StoreIsStale();
  };
  for (;;) {
    Waiter waiter = Waiter(std::nullopt, stop).Silent();
    try {
      stop.ThrowIfRaised();
      if (!detector_->stale()) {
        Waiter following = Waiter(std::nullopt, until_stale).Silent();
        mirror_.Update(following);
      } else if (const auto mark = detector_->WriteBackDue(mirror_.revision(), waiter)) {
        WriteBack(*mark, waiter);
      } else {
        waiter.Pause(Waiter::kCheckInterval, {});
      }
    } catch (const StoreIsStale&) {
      continue;
    } catch (const StoreWiped&) {
      return;  // The main thread reports it.
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "cannot back up the cluster's keys: {}", error.what());
      waiter.Pause(Seconds(1), {});
    }
  }
}

void KeyBackup::WriteBack(const RestoreDetector::Mark& mark, Waiter& waiter) const {
  const std::string& id = detector_->id();
  RestoreRecord record = {
      .restores = std::max(mark.record.restores, detector_->space().restores()) + 1,
      .suffix = fmt::format(".{:016x}", UniqueNumber()),
      .written_at = mark.revision,
      .complete_to = mirror_.revision(),
      .writes_lost = mark.record.writes_lost};
  const KeySpace space(id, record);
  for (Transaction& part : CutIntoTransactions(mirror_, space)) {
    part.guards.insert(part.guards.end(), mark.guards.begin(), mark.guards.end());
    const CommitResult result = CommitAndConfirm(*etcd_, part, waiter);
    if (result.outcome != CommitResult::Outcome::kApplied) return;
    record.written_at = result.revision;
  }
  const KeyRange all = KeyRange::Under(id);
  const KeyRange own = KeyRange::Under(space.prefix());
  const Transaction finish = {.guards = mark.guards,
                              .puts = {{keys::Restore(id), Encode(record)}},
                              .deletes = {{all.first, own.first}, {own.end, all.end}}};
  if (CommitAndConfirm(*etcd_, finish, waiter).outcome == CommitResult::Outcome::kApplied)
    Log(LogLevel::kWarning, "wrote the cluster's keys back to etcd, which is up to date again");
}

}  // namespace gradwell
