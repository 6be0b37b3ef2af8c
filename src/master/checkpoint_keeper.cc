#include "master/checkpoint_keeper.h"

#include <algorithm>
#include <cstring>
#include <ctime>

#include "base/deadline_file_system.h"
#include "base/fail.h"
#include "base/log.h"
#include "checkpoint/directory.h"
#include "master/checkpoint_round.h"
#include "membership/model_notes.h"
#include "membership/pages.h"
#include "records/keys.h"

namespace gradwell {
namespace {

constexpr Seconds kLookInterval{0.01};
constexpr Seconds kProgressInterval{1};
constexpr Seconds kLongestRetryDelay{60};
// Sync training waits no longer than this for the next shard to be frozen.
constexpr Seconds kLongestHold{2};
// After this many in a row, the checkpoint counts as failed, so that someone sees it.
constexpr int kMostVoidAttempts = 10;

QueueRecord PositionOf(const std::vector<DatasetStatus>& positions, const std::string& name,
                       const DatasetRecord& dataset) {
  const auto found = std::find_if(positions.begin(), positions.end(),
                                  [&](const DatasetStatus& each) { return each.name == name; });
  return found != positions.end() ? found->queue : QueueRecord::Unstarted(dataset);
}

class CheckpointKeeper {
 public:
  CheckpointKeeper(const Reign& reign, CheckpointRecord record)
      : reign_(&reign),
        record_(std::move(record)),
        restorer_(reign, record_),
        directory_(*reign.files, reign.settings.directory) {
    const Seconds age(record_.latest.empty() ? 0 : std::time(nullptr) - record_.latest_time);
    due_at_ = After(Clock::now(), every() - std::clamp(age, Seconds(0), every()));
  }

  void Run(Waiter& waiter) {
    RenewClaim();
    for (uint64_t news = 0;; reign_->watch->AwaitNews(news, kLookInterval)) {
      waiter.CheckIn({});
      const std::shared_ptr<const Roster> roster = reign_->store->membership().roster();
      if (!roster->settings || roster->revision < reign_->store->tenure()) continue;
      if (!restorer_.Step(*roster, waiter)) {
        Abandon();
        reached_.clear();
        was_restoring_ = roster->used;
        RenewClaim();
      } else if (is_on()) {
        Try([&] { Step(*roster, waiter); }, waiter);
      }
    }
  }

 private:
  // One checkpoint, from its start until it is recorded.
  struct Attempt {
    Checkpoint checkpoint;
    std::vector<DatasetStatus> positions;
    Checkpoint base;  // Empty for a full one.
    CheckpointDirectory::Draft draft;
    CheckpointRound round;
    Clock::time_point start = Clock::now();
    Clock::time_point reported = start;
    std::optional<size_t> held_at = 0;  // The shards that were cut then, until the hold is over.
  };

  bool is_on() const { return !directory_.path().empty(); }
  Seconds every() const { return Seconds(reign_->settings.every_seconds); }
  QueueServer& queues() const { return reign_->queues->server(); }
  void Save(Waiter& waiter) const {
    reign_->store->Put(keys::kCheckpoints, Encode(record_), waiter);
  }

  void Step(const Roster& roster, Waiter& waiter) {
    if (std::exchange(was_restoring_, false)) {
      // Until it is the newest there, starting again would resume from another.
      const std::vector<std::string> present = CheckpointsIn(*reign_->files, directory_.path());
      const bool is_newest =
          record_.latest.empty() || (!present.empty() && present.front() == record_.latest);
      due_at_ = After(Clock::now(), is_newest ? every() : Seconds(0));
      retry_delay_ = {};
    }
    if (!attempt_ && IsDue(roster)) Begin(roster, waiter);
    if (attempt_) Advance(*attempt_, *roster.placement, waiter);
  }

  bool IsDue(const Roster& roster) const {
    if (roster.checkpoint_request > std::max(record_.succeeded, record_.failed)) return true;
    if (roster.used && Clock::now() >= due_at_) return true;
    // The first is taken as training starts, so that there is always one to rewind to.
    return retry_delay_ == Seconds(0) &&
           (queues().AwaitsCheckpoint() || (record_.latest.empty() && queues().HasQueues()));
  }

  // What is done is noted before any shard is cut, so every shard has all of it.
  void Begin(const Roster& roster, Waiter& waiter) {
    request_ = roster.checkpoint_request;
    Checkpoint checkpoint = {.time = std::time(nullptr)};
    for (const Entry& done : reign_->store->reads().List(keys::kOnce, waiter).entries) {
      checkpoint.once.push_back(done.key.substr(std::strlen(keys::kOnce)));
    }
    record_.writing = true;
    record_.shards_written = 0;
    Save(waiter);
    directory_.Hold(reign_->settings.owner);
    directory_.DiscardUnfinished();
    const bool must_be_full =
        roster.full_checkpoint_request > std::max(record_.succeeded, record_.failed);
    Checkpoint base = must_be_full ? Checkpoint() : FindBase();
    base.shards.resize(roster.placement->chains.size());
    CheckpointDirectory::Draft draft = directory_.Begin(static_cast<uint32_t>(UniqueNumber()));
    checkpoint.path = draft.path();
    queues().HoldRounds(kLongestHold);
    auto [generation, positions] = queues().Positions();
    checkpoint.generation = generation;
    CheckpointRound round(draft.path(), generation, base.shards, UniqueNumber(),
                          CheckpointRound::RoundsOf(positions, std::exchange(reached_, {})),
                          std::exchange(commits_, CheckpointRound::Commits::kFree));
    attempt_.emplace(Attempt{std::move(checkpoint), std::move(positions), std::move(base),
                             std::move(draft), std::move(round)});
  }

  Checkpoint FindBase() const {
    if (record_.latest.empty() || DirectoryOf(record_.latest) != directory_.path() ||
        CheckpointNumber(record_.latest) == 0)
      return {};
    try {
      Checkpoint base = Checkpoint::Read(*reign_->files, record_.latest);
      base.CheckSizes(*reign_->files);
      if (!base.HasLongHistory()) return base;
    } catch (const Damaged& damage) {
      Log(LogLevel::kWarning, "taking a full checkpoint, since {}", damage.what());
    }
    return {};
  }

  void Advance(Attempt& attempt, const Placement& placement, Waiter& waiter) {
    CheckpointRound& round = attempt.round;
    round.Advance(placement, reign_->watch->Reports());
    reign_->watch->Order(round.Orders());
    UpdateHold(attempt);
    switch (round.state()) {
      case CheckpointRound::State::kFailed: throw Error(round.failure());
      case CheckpointRound::State::kWritten: return Finish(attempt, waiter);
      case CheckpointRound::State::kVoid:
        Log(LogLevel::kInfo, "starting the checkpoint again, since {}", round.failure());
        reached_ = round.latest_rounds();
        commits_ = round.next_commits();
        if (++void_attempts_ % kMostVoidAttempts == 0) {
          Fail<Error>("it has been started {} times, the last because {}", void_attempts_,
                      round.failure());
        }
        due_at_ = Clock::now();
        return Abandon();
      case CheckpointRound::State::kWriting: break;
    }
    if (round.shards_written() == record_.shards_written ||
        Since(attempt.reported) < kProgressInterval)
      return;
    record_.shards_written = round.shards_written();
    attempt.reported = Clock::now();
    Save(waiter);
  }

  void UpdateHold(Attempt& attempt) const {
    const CheckpointRound& round = attempt.round;
    if (!attempt.held_at || (round.holds_rounds() && attempt.held_at == round.shards_cut())) return;
    attempt.held_at = round.holds_rounds() ? std::optional(round.shards_cut()) : std::nullopt;
    queues().HoldRounds(attempt.held_at ? kLongestHold : Seconds(0));
  }

  // These are read last, since the shards may know of a dataset that was created meanwhile, or have
  // a floor that has passed a task that was given up meanwhile.
  void AddDatasets(Attempt& attempt, Waiter& waiter) const {
    Store& store = reign_->store->reads();
    const std::vector<DatasetStatus> present = queues().Positions().second;
    for (const Entry& entry : store.List(keys::kDatasets, waiter).entries) {
      const std::string name = entry.key.substr(std::strlen(keys::kDatasets));
      const auto record = Decode<DatasetRecord>(entry);
      Checkpoint::Dataset dataset = {name, record.id, PositionOf(attempt.positions, name, record)};
      dataset.queue.given_up = PositionOf(present, name, record).given_up;
      for (const Checkpoint::Dataset& old : attempt.base.datasets) {
        if (old.id == record.id) dataset.manifest = old.manifest;
      }
      if (dataset.manifest.path.empty()) {
        dataset.manifest = attempt.draft.AddDataset(
            record.id, JoinPages(store, ManifestPages(name, record.id), waiter));
      }
      attempt.checkpoint.datasets.push_back(std::move(dataset));
    }
    attempt.checkpoint.model = ReadModelNotes(store, waiter);
  }

  void Finish(Attempt& attempt, Waiter& waiter) {
    Checkpoint& checkpoint = attempt.checkpoint;
    checkpoint.shards = attempt.round.files();
    // One that turns out whole is to depend on no other.
    if (checkpoint.own_bytes() == checkpoint.bytes()) attempt.base = {};
    AddDatasets(attempt, waiter);
    directory_.Hold(reign_->settings.owner);
    attempt.draft.Commit(checkpoint);
    record_.latest = checkpoint.path;
    record_.latest_time = checkpoint.time;
    record_.latest_bytes = checkpoint.own_bytes();
    record_.latest_seconds = Since(attempt.start).count();
    record_.shards_written = attempt.round.shards_written();
    Save(waiter);
    Log(LogLevel::kInfo, "wrote {}, {:.1f} MB, in {:.1f} s", checkpoint.path,
        static_cast<double>(record_.latest_bytes) / 1e6, record_.latest_seconds);
    // Before anyone hears of the end, and stops the cluster.
    Tidy([&] {
      directory_.Prune(checkpoint, {reign_->settings.keep, restorer_.rejected(),
                                    reign_->options->checkpoints.restore});
    });
    record_.writing = false;
    record_.error.clear();
    record_.succeeded = request_;
    Save(waiter);
    for (const Checkpoint::Dataset& dataset : checkpoint.datasets)
      queues().Checkpointed(dataset.name, dataset.queue);
    attempt_.reset();
    void_attempts_ = 0;
    retry_delay_ = {};
    due_at_ = After(Clock::now(), every());
  }

  // Servers that are starting wait for it, and another cluster may have voided it.
  void RenewClaim() {
    if (!is_on() || Since(claimed_at_) < kProgressInterval) return;
    claimed_at_ = Clock::now();
    try {
      directory_.Claim(reign_->settings.owner);
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "{}", error.what());
    }
  }

  void Abandon() {
    if (!attempt_) return;
    attempt_.reset();
    queues().HoldRounds({});
    reign_->watch->Order({});
  }

  void Try(const std::function<void()>& action, Waiter& waiter) {
    try {
      action();
    } catch (const StoreWiped&) {
      throw;
    } catch (const std::exception& error) {
      Abandon();
      retry_delay_ =
          std::min({std::max(2 * retry_delay_, Seconds(1)), every(), kLongestRetryDelay});
      due_at_ = After(Clock::now(), retry_delay_);
      Log(LogLevel::kError, "the checkpoint failed: {}; trying again in {:g} s{}", error.what(),
          retry_delay_.count(),
          queues().AwaitsCheckpoint() ? ", and a dataset's end waits for that" : "");
      record_.writing = false;
      record_.error = error.what();
      record_.failed = request_;
      Save(waiter);
      // What it has written may be what fills the disk.
      Tidy([&] {
        if (directory_.IsClaimedBy(reign_->settings.owner)) directory_.DiscardUnfinished();
      });
    }
  }

  static void Tidy(const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "leaving old files for later: {}", error.what());
    }
  }

  const Reign* reign_;
  CheckpointRecord record_;
  Restorer restorer_;
  CheckpointDirectory directory_;
  std::optional<Attempt> attempt_;
  CheckpointRound::OpenRounds reached_;  // By the shards of a void attempt, in this generation.
  CheckpointRound::Commits commits_ = CheckpointRound::Commits::kFree;
  int void_attempts_ = 0;
  Revision request_{};  // The latest that came before the last attempt began.
  Clock::time_point due_at_;
  Clock::time_point claimed_at_;
  Seconds retry_delay_{0};  // Unless the last attempt succeeded.
  bool was_restoring_ = false;
};

}  // namespace

void KeepCheckpoints(Reign reign, CheckpointRecord record, const StopSignal& stop) {
  Waiter waiter = Waiter(std::nullopt, stop).Silent();
  const Membership& membership = reign.store->membership();
  try {
    const Seconds lease(membership.roster()->settings.value_or(Settings()).lease_seconds);
    DeadlineFileSystem files(*reign.files, {"the master at " + membership.self().address,
                                            DiskDeadline(lease), [&] { stop.ThrowIfRaised(); }});
    reign.files = &files;
    CheckpointKeeper(reign, std::move(record)).Run(waiter);
  } catch (const StoreWiped&) {
    return;  // The main thread reports both.
  } catch (const Deposed&) {
    return;
  }
}

}  // namespace gradwell
