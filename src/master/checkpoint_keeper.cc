#include "master/checkpoint_keeper.h"

#include <algorithm>

#include "base/broken_rule.h"
#include "base/fail.h"
#include "base/log.h"
#include "membership/model_notes.h"
#include "membership/pages.h"
#include "records/keys.h"

namespace gradwell {
namespace {

using Access = DiskJobs::Access;

constexpr Seconds kProgressInterval{1};
constexpr Seconds kLongestRetryDelay{60};
// Sync training waits no longer than this for the next shard to be frozen.
constexpr Seconds kLongestHold{2};
// After this many in a row, the checkpoint counts as failed, so that someone sees it.
constexpr int kMostVoidAttempts = 10;

QueueRecord PositionOf(const std::vector<DatasetStatus>& positions, const DatasetRecord& dataset) {
  const auto found = std::ranges::find(positions, dataset.id,
                                       [](const DatasetStatus& each) { return each.queue.id; });
  return found != positions.end() ? found->queue : QueueRecord::Unstarted(dataset);
}

// A shard may have passed over any batch that is given up by now. But only what was trained before
// the shards were frozen is sure to be in them.
void AddGivenUpSince(const QueueRecord& present, QueueRecord& position) {
  using State = QueueRecord::GivenUp::State;
  const auto before = std::exchange(position.given_up, present.given_up);
  for (size_t i = 0; i < position.given_up.size(); ++i) {
    State& state = position.given_up[i].state;
    if (state == State::kTrained && (i >= before.size() || before[i].state != State::kTrained))
      state = State::kRevived;
  }
  position.revivals = present.revivals;
  position.set_aside = present.set_aside;
}

}  // namespace

CheckpointKeeper::CheckpointKeeper(LeaderContext& context, ServerWatch& servers,
                                   QueueKeeper& queues, HistoryKeeper& history,
                                   CheckpointRecord record)
    : context_(&context),
      servers_(&servers),
      queues_(&queues),
      history_(&history),
      record_(std::move(record)) {
  const Seconds age(
      record_.latest.empty() ? 0 : SecondsSince1970() - static_cast<double>(record_.latest_time));
  due_at_ = After(Clock::now(), every() - std::clamp(age, Seconds(0), every()));
}

Task<> CheckpointKeeper::Save() const { return context_->Put(keys::kCheckpoints, Encode(record_)); }

Task<> CheckpointKeeper::Run() {
  co_await RenewClaim();
  for (uint64_t seen = 0;;) {
    co_await context_->AwaitChange(seen);
    const std::shared_ptr<const Roster> roster = context_->roster();
    if (!roster) continue;
    const bool is_in_service = co_await restorer_.Step(roster);
    if (!is_in_service) {
      Abandon();
      reached_.clear();
      last_ended_.reset();
      was_restoring_ = roster->used;
      co_await RenewClaim();
      continue;
    }
    if (!settings().directory.empty()) {
      co_await Step(*roster);
    }
    if (!attempt_) {
      co_await history_->FoldIfDue();
    }
  }
}

Task<> CheckpointKeeper::Step(const Roster& roster) {
  std::string failure;
  try {
    if (std::exchange(was_restoring_, false)) {
      co_await ResumeAfterRestore();
    }
    if (!attempt_ && IsNameAsked(roster)) {
      co_await LookUpName(roster);
    }
    if (!attempt_ && IsDue(roster)) {
      co_await Begin(roster);
    }
    if (attempt_) {
      co_await Advance(*attempt_, *roster.placement);
    }
    co_return;
  } catch (const StoreWiped&) {
    throw;
  } catch (const std::exception& error) {
    failure = error.what();
  }
  co_await ReportFailure(failure);
}

// Until the restored one is the newest in the directory, starting again would resume from another.
Task<> CheckpointKeeper::ResumeAfterRestore() {
  const auto list = [directory = settings().directory](FileSystem& files) {
    return CheckpointsIn(files, directory);
  };
  const std::vector<std::string> present = co_await context_->FromDisk(Access::kRead, list);
  const bool is_newest =
      record_.latest.empty() || (!present.empty() && present.front() == record_.latest);
  due_at_ = After(Clock::now(), is_newest ? every() : Seconds(0));
  retry_delay_ = {};
}

bool CheckpointKeeper::IsDue(const Roster& roster) const {
  if (roster.checkpoint_request > std::max(record_.succeeded, record_.failed)) return true;
  if (roster.used && Clock::now() >= due_at_) return true;
  // The first is taken as training starts, so that there is always one to rewind to.
  const QueueSet& queues = queues_->queues();
  return retry_delay_ == Seconds(0) &&
         (queues.wants_checkpoint() || (record_.latest.empty() && !queues.all().empty()));
}

// Leaves the request open if a checkpoint is to be taken for it.
Task<> CheckpointKeeper::LookUpName(const Roster& roster) {
  request_ = roster.name_requested;
  const auto list = [directory = settings().directory](FileSystem& files) {
    return CheckpointDirectory(files, directory).Named();
  };
  std::map<std::string, std::string> named = co_await context_->FromDisk(Access::kRead, list);
  const NameRequest& request = roster.name_request;
  const std::string& path = named[request.name];
  if (path.empty() && request.takes_one &&
      queues_->queues().generation() <= request.last_generation)
    co_return;
  record_.named = roster.name_requested;
  record_.named_path = path;
  co_await Save();
}

// What is done is noted before any shard is frozen, so every shard has all of it.
Task<> CheckpointKeeper::Begin(const Roster& roster) {
  request_ = roster.checkpoint_request;
  Checkpoint checkpoint = {.time = static_cast<int64_t>(SecondsSince1970())};
  co_await context_->OnStore([&](Waiter& waiter) {
    checkpoint.finished_run =
        context_->store().reads().Get(keys::kFinishedRun, waiter).value_or(Entry()).value;
  });
  record_.writing = true;
  record_.shards_written = 0;
  co_await Save();

  const bool must_be_full =
      roster.full_checkpoint_request > std::max(record_.succeeded, record_.failed);
  const auto begin = [settings = settings(),
                      base = must_be_full ? "" : record_.latest](FileSystem& files) {
    return CheckpointDraft::Begin(files, settings, base);
  };
  const std::shared_ptr<CheckpointDraft> draft = co_await context_->FromDisk(Access::kWrite, begin);

  queues_->HoldRounds(kLongestHold);
  queues_->KeepSegments(true);
  std::vector<DatasetStatus> positions = queues_->queues().Positions();
  checkpoint.path = draft->path();
  checkpoint.generation = queues_->queues().generation();
  CheckpointRound::Files base = draft->base().shards;
  base.resize(roster.placement->chains.size());
  CheckpointRound round(draft->path(), checkpoint.generation, std::move(base), UniqueNumber(),
                        CheckpointRound::RoundsOf(positions, std::exchange(reached_, {})),
                        std::exchange(commits_, CheckpointRound::Commits::kFree),
                        queues_->queues().horizon());
  checkpoint.ends = EndAmong(positions);
  attempt_ = Attempt{std::move(checkpoint),
                     std::move(positions),
                     draft,
                     std::move(round),
                     queues_->queues().CountClosed(),
                     IsNameAsked(roster) ? roster.name_request.name : "",
                     roster.name_requested};
}

// Checkpoints that follow the end stand for it too, since they have what the run did afterwards.
std::optional<DatasetId> CheckpointKeeper::EndAmong(const std::vector<DatasetStatus>& positions) {
  for (const auto& [name, queue] : positions) {
    if (queue.awaits_checkpoint) return last_ended_.emplace(queue.Dataset()).id;
  }
  for (const auto& [name, queue] : positions) {
    if (last_ended_ && !queue.finished() && queue.serial >= last_ended_->serial)
      last_ended_.reset();
  }
  return last_ended_ ? std::optional(last_ended_->id) : std::nullopt;
}

Task<> CheckpointKeeper::Advance(Attempt& attempt, const Placement& placement) {
  CheckpointRound& round = attempt.round;
  round.Advance(placement, servers_->Reports());
  servers_->Command(round.Commands());
  UpdateHold(attempt);
  if (round.state() == CheckpointRound::State::kFailed) throw Error(round.failure());
  if (round.state() == CheckpointRound::State::kVoid) {
    StartOver(round, round.failure());
  } else if (queues_->queues().CountClosed() != attempt.closed_queues) {
    // A shard that has stopped it would refuse the batches that one frozen earlier lacks.
    StartOver(round, "a dataset was stopped meanwhile");
  } else if (round.state() == CheckpointRound::State::kWritten) {
    co_await Finish(attempt);
  } else if (round.shards_written() != record_.shards_written &&
             Since(attempt.reported) >= kProgressInterval) {
    record_.shards_written = round.shards_written();
    attempt.reported = Clock::now();
    co_await Save();
  }
}

void CheckpointKeeper::UpdateHold(Attempt& attempt) const {
  const CheckpointRound& round = attempt.round;
  if (!attempt.held_at || (round.holds_rounds() && attempt.held_at == round.shards_frozen()))
    return;
  attempt.held_at = round.holds_rounds() ? std::optional(round.shards_frozen()) : std::nullopt;
  queues_->HoldRounds(attempt.held_at ? kLongestHold : Seconds(0));
}

void CheckpointKeeper::StartOver(const CheckpointRound& void_round, const std::string& why) {
  Log(LogLevel::kInfo, "starting the checkpoint again, since {}", why);
  reached_ = void_round.latest_rounds();
  commits_ = void_round.next_commits();
  if (++void_attempts_ % kMostVoidAttempts == 0) {
    Fail<Error>("it has been started {} times, the last because {}", void_attempts_, why);
  }
  due_at_ = Clock::now();
  Abandon();
  context_->NoteChange();
}

// These are read last, since the shards may know of a dataset that was created meanwhile, or have
// passed over a batch that was given up meanwhile.
std::map<DatasetId, std::string> CheckpointKeeper::AddDatasets(
    Attempt& attempt, const std::vector<DatasetStatus>& present, Waiter& waiter) const {
  Store& store = context_->store().reads();
  const bool is_whole = attempt.checkpoint.HasWholeShards();
  const auto& positions = IsBroken(BrokenRule::kTasksFirst) ? present : attempt.positions;
  std::map<DatasetId, std::string> manifests;
  for (const Entry& entry : store.List(keys::kDatasets, waiter).entries) {
    const std::string name = keys::DatasetNameIn(keys::kDatasets, entry.key);
    const auto record = Decode<ExtensionRecord>(entry);
    const DatasetId id = record.dataset.id;
    Checkpoint::Dataset dataset = {name, record, PositionOf(positions, record.dataset)};
    AddGivenUpSince(PositionOf(present, record.dataset), dataset.queue);
    for (const Checkpoint::Dataset& old : attempt.draft->base().datasets) {
      if (old.queue.id == id && !is_whole) dataset.manifest = old.manifest;
    }
    if (dataset.manifest.path.empty())
      manifests[id] = JoinPages(store, ManifestPages(name, id), waiter);
    attempt.checkpoint.datasets.push_back(std::move(dataset));
  }
  attempt.checkpoint.last_serial = NumberIn(store.Get(keys::kLastSerial, waiter));
  attempt.checkpoint.model = ReadModelNotes(store, waiter);
  return manifests;
}

Task<> CheckpointKeeper::Finish(Attempt& attempt) {
  attempt.checkpoint.shards = attempt.round.files();
  const std::vector<DatasetStatus> present = queues_->queues().Positions();
  CheckpointDraft::Contents contents = {.name = attempt.name};
  // The shards may have marks of any segment that has been found by now.
  for (const auto& [id, queue] : queues_->queues().all()) {
    if (const Stream* const stream = queue->stream()) {
      const uint64_t floor = PositionOf(attempt.positions, queue->dataset()).floor;
      contents.journals[id] = stream->journal().Snapshot(floor).SerializeAsString();
    }
  }
  queues_->KeepSegments(false);
  co_await context_->OnStore([&](Waiter& waiter) {
    contents.manifests = AddDatasets(attempt, present, waiter);
    if (history_->history().extensions() != 0) contents.history = history_->history().Encode();
  });
  const auto commit = [draft = attempt.draft, unfinished = attempt.checkpoint,
                       contents =
                           std::make_shared<const CheckpointDraft::Contents>(std::move(contents))](
                          FileSystem& /*files*/) { return draft->Commit(unfinished, *contents); };
  const Checkpoint checkpoint = co_await context_->FromDisk(Access::kWrite, commit);

  record_.latest = checkpoint.path;
  record_.latest_time = checkpoint.time;
  record_.latest_bytes = checkpoint.own_bytes();
  record_.latest_seconds = Since(attempt.start).count();
  record_.shards_written = attempt.round.shards_written();
  co_await Save();
  Log(LogLevel::kInfo, "wrote {}, {:.1f} MB, in {:.1f} s", checkpoint.path,
      static_cast<double>(record_.latest_bytes) / 1e6, record_.latest_seconds);

  // Before anyone hears of the end, and stops the cluster.
  const CheckpointDirectory::Retention retention = {settings().keep, restorer_.rejected(),
                                                    context_->options().checkpoints.restore};
  const auto prune = [checkpoint, retention](const CheckpointDirectory& directory) {
    directory.Prune(checkpoint, retention);
  };
  co_await Tidy("leaving old files for later", prune);
  record_.writing = false;
  record_.error.clear();
  record_.succeeded = request_;
  if (!attempt.name.empty()) {
    record_.named = attempt.name_requested;
    record_.named_path = checkpoint.path;
  }
  co_await Save();

  for (const Checkpoint::Dataset& dataset : checkpoint.datasets) {
    if (Queue* const queue = queues_->queues().Find(dataset.queue.id))
      queue->Checkpointed(dataset.queue);
  }
  attempt_.reset();
  void_attempts_ = 0;
  retry_delay_ = {};
  due_at_ = After(Clock::now(), every());
  context_->NoteChange();
}

Task<> CheckpointKeeper::ReportFailure(std::string why) {
  Abandon();
  retry_delay_ = std::min({std::max(2 * retry_delay_, Seconds(1)), every(), kLongestRetryDelay});
  due_at_ = After(Clock::now(), retry_delay_);
  Log(LogLevel::kError, "the checkpoint failed: {}; trying again in {:g} s{}", why,
      retry_delay_.count(),
      queues_->queues().awaits_checkpoint() ? ", and a dataset's end waits for that" : "");
  record_.writing = false;
  record_.error = std::move(why);
  record_.failed = request_;
  co_await Save();
  // What it has written may be what fills the disk.
  const auto discard = [owner = settings().owner](const CheckpointDirectory& directory) {
    if (directory.IsClaimedBy(owner)) directory.DiscardUnfinished();
  };
  co_await Tidy("leaving old files for later", discard);
}

void CheckpointKeeper::Abandon() {
  queues_->KeepSegments(false);
  if (!attempt_) return;
  attempt_.reset();
  queues_->HoldRounds({});
  servers_->Command({});
}

// Servers that are starting wait for it, and another cluster may have voided it.
Task<> CheckpointKeeper::RenewClaim() {
  if (settings().directory.empty() || Since(claimed_at_) < kProgressInterval ||
      context_->disk().is_stuck())
    co_return;
  claimed_at_ = Clock::now();
  const auto claim = [owner = settings().owner](const CheckpointDirectory& directory) {
    directory.Claim(owner);
  };
  co_await Tidy("new servers may have to wait", claim);
}

Task<> CheckpointKeeper::Tidy(const char* consequence,
                              std::function<void(const CheckpointDirectory&)> job) {
  const auto run = [job, path = settings().directory](FileSystem& files) { job({files, path}); };
  try {
    co_await context_->OnDisk(Access::kWrite, run);
  } catch (const Error& error) {
    Log(LogLevel::kWarning, "{}: {}", consequence, error.what());
  }
}

}  // namespace gradwell
