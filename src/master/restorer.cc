#include "master/restorer.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "checkpoint/shard_file.h"
#include "membership/model_notes.h"
#include "records/keys.h"

namespace gradwell {
namespace {

constexpr Seconds kRetryInterval{5};

}  // namespace

Task<> Restorer::Save() const { return context_->Put(keys::kCheckpoints, Encode(*record_)); }

Task<> Restorer::ReportTrouble(std::string trouble, bool hopeless) {
  Log(LogLevel::kError, "{}{}", trouble, hopeless ? "" : "; trying again");
  record_->restore_error = std::move(trouble);
  record_->hopeless = hopeless;
  record_->tenure = context_->store().tenure();
  retry_at_ = hopeless ? Clock::time_point::max() : After(Clock::now(), kRetryInterval);
  return Save();
}

Restorer::Stage Restorer::StageOf(const Roster& roster) const {
  const Placement* placement = roster.placement.get();
  if (!record_->prepared) return Stage::kToPrepare;
  if (placement == nullptr || placement->generation != record_->generation)
    return IsNewStart(roster) ? Stage::kToPrepare : Stage::kToPlace;
  if (roster.used && placement->FirstLost()) return Stage::kToPrepare;
  return placement->restoring() ? Stage::kLoading : Stage::kInService;
}

bool Restorer::IsNewStart(const Roster& roster) const {
  return roster.IsDown() && record_->start != context_->options().DescribeStart();
}

// Flags that meet a running cluster have no effect, and must not have one days later. Servers that
// were killed just before this master started stay listed for a lease.
Task<> Restorer::NoteInService(const Roster& roster) {
  retry_at_ = {};
  if (roster.IsDown()) last_down_ = Clock::now();
  const MasterOptions& options = context_->options();
  const bool flags_lapse = Since(last_down_) >= 2 * Seconds(context_->settings().lease_seconds) &&
                           record_->start != options.DescribeStart();
  if (flags_lapse) {
    record_->start = options.DescribeStart();
    if (!options.checkpoints.restore.empty()) record_->restore_asked = options.DescribeRestore();
  }
  if (!std::exchange(record_->restore_error, {}).empty() || flags_lapse) {
    co_await Save();
  }
}

Task<bool> Restorer::Step(std::shared_ptr<const Roster> roster) {
  const Stage stage = StageOf(*roster);
  if (stage == Stage::kInService) {
    co_await NoteInService(*roster);
    co_return true;
  }
  last_down_ = Clock::now();
  std::optional<Task<>> report;
  try {
    bool is_due = stage == Stage::kToPrepare;
    if (stage == Stage::kLoading) {
      is_due = co_await LoadHasFailed(*roster->placement);
    }
    if (is_due && Clock::now() >= retry_at_) {
      co_await Prepare(roster);
    }
    co_return false;
  } catch (const StoreWiped&) {
    throw;
  } catch (const DataLoss& loss) {
    report.emplace(ReportTrouble(loss.what(), /*hopeless=*/true));
  } catch (const Error& error) {
    report.emplace(
        ReportTrouble(fmt::format("cannot restore: {}", error.what()), /*hopeless=*/false));
  }
  co_await std::move(*report);
  co_return false;
}

// A server may fail for want of memory, or of the directory. Only what this master finds damaged
// too is passed over, since going further back would throw training away.
Task<bool> Restorer::LoadHasFailed(const Placement& placement) {
  if (diagnosed_ == placement.generation) co_return true;
  Census census;
  servers_->Report(census);
  const auto fact = std::ranges::find_if(census.facts, [&](const wire::Fact& each) {
    return each.kind() == wire::Fact::CANNOT_LOAD && !each.why().empty() &&
           each.shard() < placement.chains.size() &&
           Epoch{each.epoch()} == placement.chains[each.shard()].epoch;
  });
  if (fact == census.facts.end()) co_return false;

  diagnosed_ = placement.generation;
  const auto verify = [origin = placement.origin, shard = fact->shard()](FileSystem& files) {
    const Checkpoint checkpoint = Checkpoint::Read(files, origin);
    for (const StoredFile& file : checkpoint.shards.at(shard)) VerifyShardFile(files, file, [] {});
  };
  try {
    co_await context_->OnDisk(DiskJobs::Access::kRead, verify);
  } catch (const Damaged& damage) {
    choice_.Reject(placement.origin, damage);
    co_return true;
  }
  const Node* node = placement.Find(Incarnation{fact->server()});
  Fail<Error>("the server at {} cannot load shard {} of {}: {}",
              node != nullptr ? node->address : "?", fact->shard(), placement.origin, fact->why());
}

Task<> Restorer::Prepare(std::shared_ptr<const Roster> roster) {
  const MasterOptions& options = context_->options();
  const OriginSearch search = {roster,   IsNewStart(*roster),
                               options,  context_->settings().checkpoints.directory,
                               *record_, choice_};
  const Origin origin = co_await context_->FromDisk(DiskJobs::Access::kRead, search);
  choice_ = origin.choice;
  if (search.is_new_start) {
    const auto adopt = [&](Settings& settings) {
      settings.servers = options.servers.value_or(settings.servers);
      settings.replicas = options.replicas.value_or(settings.replicas);
    };
    co_await context_->OnStore(
        [&](Waiter& waiter) { context_->store().ChangeSettings(adopt, waiter); });
  }

  // The number is used up first. Grants carry a floor, so no two origins may share one.
  record_->generation = origin.generation;
  record_->prepared = record_->writing = record_->hopeless = false;
  co_await Save();
  co_await history_->Restore(origin);
  if (const ModelNotes& notes = origin.checkpoint.model;
      !notes.metadata.empty() || !notes.omitted.empty()) {
    co_await context_->OnStore(
        [&](Waiter& waiter) { context_->store().PutAll(PagesOf(notes), waiter); });
  }

  record_->prepared = true;
  record_->origin = record_->latest = origin.checkpoint.path;
  record_->latest_time = origin.checkpoint.time;
  record_->latest_bytes = 0;
  record_->latest_seconds = 0;
  if (roster->IsDown()) record_->start = options.DescribeStart();
  if (!options.checkpoints.restore.empty()) record_->restore_asked = options.DescribeRestore();
  co_await Save();
}

}  // namespace gradwell
