#include "datasets/batch_source.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "base/wording.h"
#include "calls/prepare.h"
#include "datasets/segment_cutter.h"

namespace gradwell {
namespace {

constexpr Seconds kPauseAfterTrouble{0.5};

}  // namespace

BatchSource::BatchSource(ClusterConnection& connection,
                         std::shared_ptr<const StoredDataset> dataset, const Unpushed& unpushed,
                         std::optional<Following> following)
    : connection_(&connection),
      dataset_(std::move(dataset)),
      unpushed_(&unpushed),
      master_(connection.membership("a dataset"), dataset_->name, dataset_->record,
              connection.progress().run(), dataset_->revivals) {
  if (dataset_->record.is_stream) follower_.emplace(dataset_, std::move(following));
}

// An empty batch is pushed here. Both that and a suspect wait until no other batch is out, the one
// to keep the order of pushes, and the other so that a failure is known to be its own.
std::shared_ptr<BatchData> BatchSource::Next(std::optional<uint32_t> pass) {
  NoteEnd(false, pass);
  if (!unpushed_->empty() && unpushed_->back()->goes_alone) return nullptr;
  std::shared_ptr<BatchData> batch = std::exchange(early_, nullptr);
  if (batch && (batch->asked_pass != pass || !IsHeld(*batch->grant) ||
                (is_stream() && master_.is_stopped()))) {
    Release(*batch->grant);
    batch.reset();
  }
  if (!batch) batch = TakeNext(pass);
  if (!batch || !is_stream()) return batch;
  batch->asked_pass = pass;
  batch->goes_alone = batch->number == batch->grant->suspect;
  if (!batch->goes_alone && !batch->indices.empty()) return batch;
  if (!unpushed_->empty()) {
    early_ = batch;
    return nullptr;
  }
  if (batch->indices.empty()) {
    WorkOn(*batch->grant, [&] { Push(*batch, {}); });
    return nullptr;
  }
  std::shared_ptr<BatchData> trial = NextTrial(*batch);
  if (trial) early_ = batch;
  return trial ? trial : batch;
}

// A trial has its row twice, since layers such as batch normalisation refuse a single one.
std::shared_ptr<BatchData> BatchSource::NextTrial(const BatchData& batch) {
  Grant& grant = *batch.grant;
  std::optional<size_t> next;
  for (size_t i = 0; i < batch.rows.size(); ++i) {
    if (batch.rows[i] >= grant.tried_below && (!next || batch.rows[i] < batch.rows[*next]))
      next = i;
  }
  wire::TrainerNote note;
  wire::Trial& news = *note.mutable_trial();
  news.set_ordinal(grant.ordinal);
  news.set_batch(batch.number);
  news.set_follows_success(grant.has_passed_trial);
  if (next) {
    news.set_row(batch.rows[*next]);
    news.set_description(DescribeRow(batch, *next));
  }
  master_.StillWorking();
  master_.Tell(note);
  if (!next) return nullptr;
  std::shared_ptr<BatchData> trial = batch.WithOnly(std::array{*next, *next});
  trial->is_trial = true;
  return trial;
}

void BatchSource::PassTrial(const BatchData& trial, const Operands& operands) {
  Call(*connection_).Add(operands);
  RunUpdate(*connection_, {.outputs = operands.outputs});
  trial.grant->tried_below = trial.rows[0] + 1;
  trial.grant->has_passed_trial = true;
}

void BatchSource::SetAside(const BatchData& batch, const BatchData::Unread& unread) {
  if (batch.grant->generation != master_.generation() || batch.is_trial) return;
  Log(LogLevel::kWarning, "dataset {}: setting {} aside: {}", Quoted(dataset_->name),
      Counted(unread.rows, "row"), unread.account);
  wire::TrainerNote note;
  wire::SetAside& news = *note.mutable_set_aside();
  news.set_ordinal(batch.grant->ordinal);
  news.mutable_rows()->set_task(unread.task);
  news.mutable_rows()->set_batch(unread.batch);
  news.mutable_rows()->set_rows(unread.rows);
  news.set_account(unread.account.substr(0, kKiB));
  master_.Tell(note);
}

wire::TaskAsk BatchSource::AskFor(std::optional<uint32_t> pass, bool cannot_wait) {
  wire::TaskAsk ask;
  if (pass) ask.set_pass(*pass);
  ask.set_cannot_wait(cannot_wait);
  return ask;
}

// An error reaches the master too, so that status says why the stream stands still.
void BatchSource::Look(const wire::Look& look, wire::TaskAsk& next) {
  wire::TrainerNote busy;
  busy.set_still_looking(true);
  const std::function<void()> report = [&] {
    master_.StillWorking();
    master_.Tell(busy);
  };
  Waiter waiter =
      Waiter(std::nullopt, connection_->options().check_interrupt).Checking(report).Silent();
  try {
    if (auto findings = follower_->Look(look, [&] { waiter.CheckIn({}); }))
      *next.mutable_findings() = std::move(*findings);
  } catch (const Error& error) {
    wire::TaskAsk last = AskFor(std::nullopt, /*cannot_wait=*/true);
    last.set_peeks(true);
    last.mutable_findings()->set_version(look.version());
    last.mutable_findings()->set_trouble(error.what());
    Waiter for_master = connection_->NewWaiter();
    master_.Ask(last, for_master);
    throw;
  }
}

wire::TaskAnswer BatchSource::Ask(wire::TaskAsk ask) {
  const std::function<void()> check_loss = [this] { connection_->cluster().routing(); };
  for (;;) {
    Waiter waiter = connection_->NewWaiter().Checking(check_loss);
    if (follower_) follower_->Prepare(ask, master_.generation());
    wire::TaskAnswer answer = master_.Ask(ask, waiter);
    failure_ = answer.failure();
    ask.clear_findings();
    if (follower_) follower_->NoteTrained(answer.trained_position());
    if (answer.kind() == wire::TaskAnswer::LOOK) {
      Look(answer.look(), ask);
      ask.set_returns_if_idle(true);
      continue;
    }
    if (answer.kind() == wire::TaskAnswer::NOT_YET && !ask.cannot_wait() && !answer.is_idle())
      continue;
    if (answer.kind() != wire::TaskAnswer::CLOSE) return answer;
    try {
      TellShards(wire::STOP_DATASET);
      AfterClosing();
      master_.NoteClosed();
    } catch (const VoidGrant& reason) {
      Log(LogLevel::kDebug, "leaving a dataset open: {}", reason.what());
    }
  }
}

void BatchSource::TellShards(wire::Action action) {
  Call call(*connection_);
  call.waiter() = call.waiter().Checking(still_working_);
  wire::Details& details = call.NewDetails();
  details.set_serial(dataset_->record.serial);
  *details.mutable_horizon() = master_.horizon();
  const Target dataset = {.key = ParameterKey{Number(dataset_->record.id)}};
  for (uint32_t shard = 0; shard < call.plan().shard_count(); ++shard)
    call.plan().Add(ShardId{shard}, {.action = action, .target = dataset, .details = &details});
  call.StayIn(master_.generation());
  call.RunChore();
}

bool BatchSource::HasPass(uint32_t pass) {
  wire::TaskAsk peek = AskFor(std::nullopt, /*cannot_wait=*/true);
  peek.set_peeks(true);
  const wire::TaskAnswer answer = Ask(peek);
  return pass == 0 || !answer.is_stopped() || pass * dataset_->record.tasks < answer.floor();
}

// The caller's choice to stop rests on training that may have been undone.
void BatchSource::CheckNotRewound(Generation before) const {
  if (master_.generation() == before) return;
  Fail<DataLoss>(
      "dataset {} is not stopped: the cluster went back to a checkpoint, and has batches to train "
      "again",
      Quoted(dataset_->name));
}

void BatchSource::AskToStop() {
  const bool had_answer = master_.has_answered() && !(ended_ && has_seen_last_end_);
  const Generation before = master_.generation();
  HasPass(0);
  if (had_answer) CheckNotRewound(before);
  master_.Stop();
}

void BatchSource::AwaitStop() {
  const Generation before = master_.generation();
  std::shared_ptr<BatchData> batch;
  do {
    batch = Next(std::nullopt);
  } while (is_stream() && !batch && !ended_ && master_.is_stopped());
  if (batch) Void(*batch->grant);
  if (!ended_ || !(master_.is_stopped() || master_.generation() == before)) CheckNotRewound(before);
}

void BatchSource::NoteEnd(bool ended, std::optional<uint32_t> pass) {
  ended_ = ended;
  has_seen_last_end_ =
      ended && (!pass || *pass + 1 == dataset_->record.passes || master_.is_stopped());
  if (has_seen_last_end_) connection_->ledger().NoteEnded(dataset_->name, dataset_->record);
}

std::shared_ptr<Grant> BatchSource::NewGrant(uint64_t ordinal, uint64_t floor) const {
  auto grant = std::make_shared<Grant>();
  grant->ordinal = ordinal;
  grant->generation = master_.generation();
  grant->stream.set_serial(dataset_->record.serial);
  grant->stream.set_dataset(Number(dataset_->record.id));
  grant->stream.set_ordinal(ordinal);
  grant->stream.set_floor(floor);
  return grant;
}

std::shared_ptr<Grant> BatchSource::NewGrant(const wire::TaskAnswer& answer, uint64_t floor) {
  std::shared_ptr<Grant> grant = NewGrant(answer.ordinal(), floor);
  grant->data = follower_ ? follower_->SegmentOf(answer) : dataset_;
  grant->culprits.assign(answer.segment().culprits().begin(), answer.segment().culprits().end());
  grant->suspect = answer.trials().batch();
  grant->tried_below = answer.trials().from_row();
  return grant;
}

std::unique_ptr<Cutter> BatchSource::NewCutter(const std::shared_ptr<const StoredDataset>& data,
                                               size_t memory_bytes) const {
  if (follower_) return follower_->NewCutter(data, memory_bytes);
  return std::make_unique<BatchCutter>(data, memory_bytes);
}

bool BatchSource::IsHeld(const Grant& grant) const {
  return grant.is_held() && grant.generation == master_.generation();
}

void BatchSource::Release(Grant& grant, const std::string& failure, bool is_unreadable) {
  if (IsHeld(grant)) master_.Release(grant.ordinal, failure, is_unreadable);
  grant.End();
}

void BatchSource::Blame(const Grant& grant, const std::string& failure) {
  if (grant.generation == master_.generation())
    master_.Blame(grant.ordinal, grant.applied, failure);
}

void BatchSource::Void(Grant& grant) {
  Release(grant);
  grant.state = Grant::State::kVoid;
}

void BatchSource::Void(Grant& grant, const VoidGrant& reason) {
  const bool is_rewound = connection_->cluster().routing()->generation != grant.generation;
  // A new master may not know yet.
  const bool is_stopped = dynamic_cast<const DatasetStopped*>(&reason) != nullptr;
  if (is_stopped && grant.generation == master_.generation()) master_.Stop();
  Log(is_rewound || is_stopped ? LogLevel::kDebug : LogLevel::kWarning, "handing a task back: {}",
      reason.what());
  Void(grant);
}

void BatchSource::WorkOn(Grant& grant, const std::function<void()>& work, bool reads) {
  try {
    work();
  } catch (const Error& error) {
    Release(grant, is_stream() ? "" : error.what(), /*is_unreadable=*/reads);
    throw;
  } catch (...) {
    Release(grant);
    throw;
  }
}

std::shared_ptr<BatchData> BatchSource::Read(Cutter& cutter, uint64_t task, uint64_t number,
                                             const std::shared_ptr<Grant>& grant) {
  Waiter waiter = Waiter(std::nullopt, connection_->options().check_interrupt)
                      .Checking(still_working_)
                      .Silent();
  WorkOn(*grant, [&] {
    try {
      if (begun_in_ != grant->generation) TellShards(wire::BEGIN_DATASET);
      begun_in_ = grant->generation;
    } catch (const VoidGrant& reason) {
      Void(*grant, reason);
    }
  });
  const auto cut = [&] { return cutter.Cut(task, number, [&] { waiter.CheckIn({}); }); };
  std::shared_ptr<BatchData> batch;
  if (follower_) {
    batch = ReadSegment(cut, grant, dataset_->record.pacing.has_rounds() ? 1 : number);
    if (!batch) waiter.Pause(kPauseAfterTrouble, {});
  } else {
    WorkOn(
        *grant, [&] { batch = cut(); }, /*reads=*/true);
  }
  if (batch) {
    batch->grant = grant;
    batch->place = {task, number};
  }
  return batch;
}

// No failure to read counts against the rows, which would be set aside for it. What is missing of a
// batch that the shards have already is no loss.
std::shared_ptr<BatchData> BatchSource::ReadSegment(
    const std::function<std::shared_ptr<BatchData>()>& cut, const std::shared_ptr<Grant>& grant,
    uint64_t number) {
  const auto is_applied = [&] {
    return std::ranges::min(AskShards(*grant, wire::COUNT_BATCHES)) >= number;
  };
  try {
    std::shared_ptr<BatchData> batch;
    try {
      batch = cut();
    } catch (const DataLoss&) {
      if (!is_applied()) throw;
      return std::make_shared<BatchData>(BatchData{grant->data});
    }
    batch->grant = grant;
    if (batch->unread.rows != 0 && !std::exchange(grant->has_reported_unread, true) &&
        !is_applied())
      SetAside(*batch, batch->unread);
    if (grant->culprits.empty()) return batch;
    std::vector<size_t> kept;
    for (size_t i = 0; i < batch->rows.size(); ++i) {
      if (std::ranges::count(grant->culprits, batch->rows[i]) == 0) kept.push_back(i);
    }
    return batch->WithOnly(kept);
  } catch (const VoidGrant& reason) {
    Void(*grant, reason);
  } catch (const Timeout& trouble) {
    Release(*grant);
    follower_->WarnOfTrouble(trouble.what());
  } catch (...) {
    Release(*grant);
    throw;
  }
  return nullptr;
}

void BatchSource::Prepare(Call& call, const TaskUpdate& update) const {
  call.waiter() = call.waiter().Checking(still_working_);
  call.UseTask(update);
}

void BatchSource::SendNothing(const wire::TaskStream& stream, Generation generation,
                              uint64_t number) {
  Call call(*connection_);
  Prepare(call, {&stream, number, generation});
  call.Run();
}

void BatchSource::Send(BatchData& batch, const Operands& operands) {
  const DatasetRecord& record = dataset_->record;
  const TrainedDataset trained = {dataset_->name, record.id, record.serial, steps_,
                                  &still_working_};
  PrepareToWrite(*connection_, operands, &trained);
  Call call(*connection_);
  Prepare(call, {&batch.grant->stream, batch.number, batch.grant->generation});
  call.Add(operands);
  call.Run();
  batch.was_new |= call.applied();
  batch.was_delivered = true;
}

std::vector<uint64_t> BatchSource::AskShards(const Grant& grant, wire::Action action) {
  Call call(*connection_);
  Prepare(call, {&grant.stream, 0, grant.generation});
  return call.AskEveryShard(action, ParameterKey{grant.stream.dataset()});
}

}  // namespace gradwell
