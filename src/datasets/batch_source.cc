#include "datasets/batch_source.h"

#include "base/fail.h"
#include "base/log.h"
#include "calls/prepare.h"

namespace gradwell {

BatchSource::BatchSource(ClusterConnection& connection,
                         std::shared_ptr<const StoredDataset> dataset, const Unpushed& unpushed)
    : connection_(&connection),
      dataset_(std::move(dataset)),
      unpushed_(&unpushed),
      master_(connection.membership("a dataset"), dataset_->name, dataset_->record,
              connection.progress().run(), dataset_->revivals) {}

wire::TaskAsk BatchSource::AskFor(std::optional<uint32_t> pass, bool cannot_wait) {
  wire::TaskAsk ask;
  if (pass) ask.set_pass(*pass);
  ask.set_cannot_wait(cannot_wait);
  return ask;
}

wire::TaskAnswer BatchSource::Ask(const wire::TaskAsk& ask) {
  const std::function<void()> check_loss = [this] { connection_->cluster().routing(); };
  for (;;) {
    Waiter waiter = connection_->NewWaiter().Checking(check_loss);
    wire::TaskAnswer answer = master_.Ask(ask, waiter);
    failure_ = answer.failure();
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
  if (const std::shared_ptr<BatchData> batch = Next(std::nullopt)) Void(*batch->grant);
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
    Release(grant, error.what(), /*is_unreadable=*/reads);
    throw;
  } catch (...) {
    Release(grant);
    throw;
  }
}

std::shared_ptr<BatchData> BatchSource::Read(BatchCutter& cutter, uint64_t task, uint64_t number,
                                             const std::shared_ptr<Grant>& grant) {
  Waiter waiter = Waiter(std::nullopt, connection_->options().check_interrupt)
                      .Checking(still_working_)
                      .Silent();
  std::shared_ptr<BatchData> batch;
  WorkOn(*grant, [&] {
    try {
      if (begun_in_ != grant->generation) TellShards(wire::BEGIN_DATASET);
      begun_in_ = grant->generation;
    } catch (const VoidGrant& reason) {
      Void(*grant, reason);
    }
  });
  const auto cut = [&] { batch = cutter.Cut(task, number, [&] { waiter.CheckIn({}); }); };
  WorkOn(*grant, cut, /*reads=*/true);
  batch->grant = grant;
  return batch;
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
