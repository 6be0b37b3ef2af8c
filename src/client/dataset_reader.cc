#include "client/dataset_reader.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"

namespace gradwell {

using State = BatchData::State;

Dataset DatasetReader::Open(const Client& client, std::shared_ptr<const StoredDataset> dataset,
                            size_t prefetch) {
  const std::shared_ptr<ClientCore>& core = ClientCore::Of(client);
  Waiter waiter = core->NewWaiter();
  core->cluster().RelyOnState(waiter);
  return Dataset(std::make_shared<DatasetReader>(core, std::move(dataset), prefetch));
}

std::shared_ptr<DatasetReader> DatasetReader::Of(const Batch& batch) {
  std::shared_ptr<DatasetReader> reader = batch.data_->reader.lock();
  if (!reader) Fail("the batch's Dataset is gone, and has handed it back");
  return reader;
}

DatasetReader::DatasetReader(std::shared_ptr<ClientCore> core,
                             std::shared_ptr<const StoredDataset> dataset, size_t prefetch)
    : core_(std::move(core)),
      dataset_(std::move(dataset)),
      prefetch_(prefetch),
      master_(core_->membership("a dataset"), dataset_->name, dataset_->record),
      rows_(dataset_->manifest, dataset_->plan) {}

DatasetReader::~DatasetReader() {
  if (core_->forked()) return;
  HandBack(std::uncaught_exceptions() > exceptions_at_start_ ? kLoopFailed : "");
}

void DatasetReader::HandBack(const std::string& failure, size_t read_ahead) {
  for (; !unpushed_.empty(); unpushed_.pop_front()) {
    unpushed_.front()->state = State::kHandedBack;
    Release(*unpushed_.front()->task, unpushed_.size() > read_ahead ? failure : "");
  }
  if (reading_) Release(*reading_, failure);
}

void DatasetReader::Release(HeldTask& task, const std::string& failure) {
  if (IsHeld(task)) master_.Release(task.stream.ordinal(), failure);
  task.held = false;
}

bool DatasetReader::IsHeld(const HeldTask& task) const {
  return task.held && task.generation == master_.generation();
}

// Its batches that are still out are pushed as nothing. Whoever has the task next trains them.
void DatasetReader::Void(HeldTask& task, const VoidGrant& reason) {
  const bool is_rewound = core_->cluster().routing()->generation != task.generation;
  Log(is_rewound ? LogLevel::kDebug : LogLevel::kWarning, "handing a task back: {}", reason.what());
  task.voided = true;
  Release(task, {});
}

std::optional<Batch> DatasetReader::Next(std::optional<uint32_t> pass, size_t read_ahead) {
  core_->CheckProcess();
  if (pass && *pass >= dataset_->record.passes) {
    Fail("dataset {} has passes 0 to {}, and no pass {}", Quoted(dataset_->name),
         dataset_->record.passes - 1, *pass);
  }
  ended_ = false;
  if (unpushed_.size() > read_ahead && unpushed_.size() - read_ahead >= prefetch_) {
    SkipOldest("another was asked for");
  }
  while (pass && !unpushed_.empty() && unpushed_.front()->asked_pass < pass) {
    SkipOldest("the next pass was asked for");
  }
  while (!reading_ || !IsHeld(*reading_) || reading_->read == reading_->rows.batches) {
    if (!TakeTask(pass)) return std::nullopt;
  }
  return ReadBatch(pass);
}

void DatasetReader::SkipOldest(std::string_view why) {
  const std::shared_ptr<BatchData> oldest = unpushed_.front();
  WarnCaller(
      "dataset {}: skipping a batch that was not pushed when {} (push it with its batch, skip it, "
      "or raise prefetch)",
      Quoted(dataset_->name), why);
  Push(*oldest, {}, {}, {});
  oldest->state = State::kSkipped;
}

bool DatasetReader::TakeTask(std::optional<uint32_t> pass) {
  wire::TaskAsk ask;
  if (pass) ask.set_pass(*pass);
  ask.set_cannot_wait(!unpushed_.empty());
  const std::function<void()> check_loss = [this] { core_->cluster().routing(); };
  Waiter waiter = core_->NewWaiter().Checking(check_loss);
  const wire::TaskAnswer answer = master_.Ask(ask, waiter);
  if (!answer.failure().empty())
    Fail<Error>("dataset {}: {}", Quoted(dataset_->name), answer.failure());
  ended_ = answer.kind() == wire::TaskAnswer::ENDED;
  if (ended_ && (!pass || *pass + 1 == dataset_->record.passes))
    core_->ledger().NoteEnded(dataset_->name);
  if (answer.kind() != wire::TaskAnswer::GRANT) return false;

  reading_ = std::make_shared<HeldTask>(
      HeldTask{.rows = dataset_->plan.At(answer.ordinal()), .generation = master_.generation()});
  HeldTask& task = *reading_;
  task.stream.set_dataset(Number(dataset_->record.id));
  task.stream.set_ordinal(answer.ordinal());
  task.stream.set_floor(answer.floor());
  try {
    const uint64_t applied = CountApplied(task);
    if (applied == task.rows.batches) {
      NoteApplied(task, applied);
      return true;
    }
    task.applied = applied;
    master_.Start(answer.ordinal(), applied, dataset_->plan.Describe(task.rows));
    const std::function<void()>& check_interrupt = core_->options().check_interrupt;
    Waiter reading = Waiter(std::nullopt, check_interrupt).Checking(still_working_).Silent();
    rows_.Load(task.rows, [&] { reading.CheckIn({}); });
  } catch (const VoidGrant& reason) {
    Void(task, reason);
  } catch (const Error& error) {
    Release(task, error.what());
    throw;
  } catch (...) {
    Release(task, {});
    throw;
  }
  return true;
}

Batch DatasetReader::ReadBatch(std::optional<uint32_t> asked_pass) {
  HeldTask& task = *reading_;
  const Manifest& manifest = dataset_->manifest;
  const uint64_t batch_size = manifest.batching.batch_size;
  auto batch = std::make_shared<BatchData>(BatchData{dataset_, weak_from_this(), reading_});
  std::vector<size_t> ends;
  try {
    for (; task.read < task.applied; ++task.read) {
      for (uint64_t i = 0; i < batch_size; ++i) rows_.Take();
    }
    const size_t size = std::min(batch_size, task.rows.rows - task.read * batch_size);
    while (batch->indices.size() < size) {
      const Row row = rows_.Take();
      batch->indices.push_back(row.index);
      if (manifest.files.empty()) continue;
      ends.push_back((batch->text += row.record.text).size());
      batch->files.push_back(row.file);
      batch->lines.push_back(row.record.line);
    }
  } catch (const std::exception& error) {
    Release(task, error.what());  // Its later batches would not be those that others read.
    throw;
  }
  size_t start = 0;
  for (const size_t end : ends) {
    batch->records.push_back(std::string_view(batch->text).substr(start, end - start));
    start = end;
  }
  if (!manifest.ranges.empty()) {
    batch->range = dataset_->plan.SourceOf(batch->indices[0]);
    for (uint64_t& index : batch->indices) index -= dataset_->plan.FirstRowOf(batch->range);
  }
  batch->number = ++task.read;
  batch->asked_pass = asked_pass;
  unpushed_.push_back(batch);
  return Batch(std::move(batch));
}

void DatasetReader::CheckPushable(const BatchData& batch) const {
  switch (batch.state) {
    case State::kPushed:
      Fail("the batch was already pushed or skipped (put all of its gradients in one push)");
    case State::kSkipped:
      Fail("the batch was skipped when a later one was asked for (raise prefetch)");
    case State::kHandedBack:
      Fail("the batch was handed back when its loop ended (push it while its iterator lives)");
    case State::kUnpushed: break;
  }
  for (const std::shared_ptr<BatchData>& other : unpushed_) {
    if (other->task == batch.task && other->number < batch.number) {
      Fail("an earlier batch is not pushed yet (push or skip batches in the order that they came)");
    }
  }
}

void DatasetReader::Push(BatchData& batch, const Gradients& gradients,
                         const Assignments& assignments, const Outputs& outputs) {
  core_->CheckProcess();
  CheckPushable(batch);
  HeldTask& task = *batch.task;
  bool pulled = false;
  try {
    if (!task.voided) {
      Call call(*core_);
      call.waiter() = call.waiter().Checking(still_working_);
      call.UseTask({&task.stream, batch.number, task.generation});
      call.Add(gradients, assignments, outputs);
      call.Run();
      batch.was_new = call.applied();
      pulled = true;
    }
    // If every shard had it already, another trainer is ahead in this task. Catch up with it.
    if (IsHeld(task))
      NoteApplied(task, batch.was_new ? batch.number : std::max(batch.number, CountApplied(task)));
  } catch (const VoidGrant& reason) {
    Void(task, reason);
  }
  if (!pulled) {
    Call call(*core_);
    call.Add({}, {}, outputs);
    call.Run();
  }
  batch.state = State::kPushed;
  std::erase_if(unpushed_, [&](const auto& each) { return each.get() == &batch; });
}

// The batches that every shard has whole.
uint64_t DatasetReader::CountApplied(const HeldTask& task) {
  Call call(*core_);
  call.waiter() = call.waiter().Checking(still_working_);
  call.UseTask({&task.stream, 0, task.generation});
  std::vector<uint64_t> counts(call.plan().shard_count());
  for (uint32_t shard = 0; shard < counts.size(); ++shard) {
    call.plan().Add(ShardId{shard},
                    {.action = wire::COUNT_BATCHES, .answer = BytesOf(counts[shard])});
  }
  call.Run();
  return std::min(*std::min_element(counts.begin(), counts.end()), task.rows.batches);
}

void DatasetReader::NoteApplied(HeldTask& task, uint64_t batches) {
  task.applied = std::max(task.applied, batches);
  if (task.applied < task.rows.batches) return master_.Advance(task.stream.ordinal(), task.applied);
  task.held = false;
  master_.Done(task.stream.ordinal());
}

}  // namespace gradwell
