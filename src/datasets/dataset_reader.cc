#include "datasets/dataset_reader.h"

#include <algorithm>

#include "base/fail.h"
#include "calls/find.h"
#include "calls/prepare.h"
#include "datasets/round_source.h"
#include "datasets/task_source.h"

namespace gradwell {

using State = BatchData::State;

std::shared_ptr<DatasetReader> DatasetReader::Of(const Batch& batch) {
  std::shared_ptr<DatasetReader> reader = batch.data_->reader.lock();
  if (!reader) Fail("the batch's Dataset is gone, and has handed it back");
  return reader;
}

void DatasetReader::Push(const ClusterConnection& connection, const Batch& batch,
                         const Operands& operands) {
  const std::shared_ptr<DatasetReader> reader = Of(batch);
  if (&reader->connection() != &connection)
    Fail("the batch's dataset was opened through another client");
  reader->Push(DataOf(batch), operands);
}

DatasetReader::DatasetReader(std::shared_ptr<ClusterConnection> connection,
                             std::shared_ptr<Reporter> reporter,
                             std::shared_ptr<const OpenedDataset> dataset, size_t prefetch,
                             const std::optional<Following>& following)
    : connection_(std::move(connection)),
      reporter_(std::move(reporter)),
      dataset_(std::move(dataset)),
      prefetch_(prefetch) {
  for (const std::shared_ptr<const StoredDataset>& part : dataset_->parts) {
    if (part->record.pacing.has_rounds()) {
      sources_.push_back(std::make_unique<RoundSource>(*connection_, part, unpushed_, following));
    } else {
      sources_.push_back(std::make_unique<TaskSource>(*connection_, part, unpushed_, following));
    }
  }
}

DatasetReader::~DatasetReader() {
  if (connection_->forked()) return;
  HandBack(std::uncaught_exceptions() > exceptions_at_start_ ? kLoopFailed : "");
}

std::unique_lock<std::recursive_mutex> DatasetReader::Enter() const {
  connection_->CheckProcess();
  std::unique_lock lock(mutex_);
  connection_->CheckProcess();
  return lock;
}

void DatasetReader::Close() {
  const std::lock_guard lock(mutex_);
  HandBack();
  sources_.clear();
}

void DatasetReader::HandBack(const std::string& failure, size_t read_ahead) {
  const std::lock_guard lock(mutex_);
  for (; !unpushed_.empty(); unpushed_.pop_front()) {
    BatchData& batch = *unpushed_.front();
    batch.state = State::kHandedBack;
    // A stream's row must not be set aside for a server's trouble.
    const bool is_excused = dataset_->outline.is_stream && batch.outages != connection_->outages();
    const std::string blame = unpushed_.size() > read_ahead && !is_excused ? failure : "";
    sources_[batch.part]->Release(*batch.grant, batch.refusal.empty() ? blame : batch.refusal);
  }
  // Or a stream's trials could find a row guilty of what came after its own.
  if (part_ < sources_.size())
    sources_[part_]->HandBack(dataset_->outline.is_stream ? "" : failure);
}

std::shared_ptr<const BatchData> DatasetReader::OldestSeen(size_t read_ahead) const {
  const auto lock = Enter();
  return unpushed_.size() > read_ahead ? unpushed_.front() : nullptr;
}

void DatasetReader::Blame(const BatchData& batch, const std::string& failure) {
  const auto lock = Enter();
  sources_[batch.part]->Blame(*batch.grant, failure);
}

std::shared_ptr<DatasetReader> DatasetReader::Twin() const {
  return std::make_shared<DatasetReader>(connection_, reporter_, dataset_, 1, std::nullopt);
}

void DatasetReader::SetAside(const BatchData& batch, uint64_t rows, const std::string& account) {
  const auto lock = Enter();
  sources_[batch.part]->SetAside(batch, {batch.place.first, batch.place.second, rows, account});
}

std::optional<Batch> DatasetReader::Next(std::optional<uint32_t> pass, size_t read_ahead) {
  for (;;) {
    std::optional<Batch> batch = NextOrIdle(pass, read_ahead);
    if (!is_idle_) return batch;
  }
}

std::optional<Batch> DatasetReader::NextOrIdle(std::optional<uint32_t> pass, size_t read_ahead) {
  const auto lock = Enter();
  is_idle_ = false;
  const uint32_t passes = dataset_->outline.batching.passes;
  if (pass && *pass >= passes) {
    Fail("dataset {} has passes 0 to {}, and no pass {}", Quoted(dataset_->name), passes - 1,
         *pass);
  }
  if (sources_.empty()) CheckNothingWasWiped();
  NoteLoop(/*is_midway=*/true);
  CheckRoom(read_ahead);
  if (pass && !unpushed_.empty() && unpushed_.front()->asked_pass < pass)
    FailAsUnpushed("the next pass");
  ended_ = false;
  if (std::shared_ptr<BatchData> batch = NextOfAnyPart(pass)) {
    batch->reader = weak_from_this();
    batch->part = part_;
    batch->outages = connection_->outages();
    batch->asked_pass = pass;
    unpushed_.push_back(batch);
    connection_->progress().NoteStart();
    return Batch(std::move(batch));
  }
  is_idle_ = !ended_ && unpushed_.empty();
  NoteLoop(/*is_midway=*/!ended_);
  const bool is_last = !pass || *pass + 1 == passes;
  if (ended_ && !is_last && !sources_.empty())
    connection_->progress().NoteBetweenPasses(sources_.back()->generation());
  for (size_t part = 0; ended_ && part < sources_.size(); ++part) {
    const std::string& failure = sources_[part]->failure();
    if (failure.empty() || !(is_last || IsNewest(part))) continue;
    ended_ = false;
    Fail<Error>("dataset {}: {}", Quoted(dataset_->name), failure);
  }
  return std::nullopt;
}

void DatasetReader::NoteLoop(bool is_midway) const {
  connection_->progress().NoteLoop({dataset_->newest.serial(), dataset_->newest.once_scope()},
                                   is_midway);
}

// A launcher whose run fails takes no last checkpoint, so the next one has the parameter again.
void DatasetReader::CheckNothingWasWiped() const {
  Call call(*connection_);
  if (!IsDone(call, done_keys::Wiped(connection_->progress().run(), dataset_->newest.serial())))
    return;
  Fail(
      "dataset {} has nothing new to train on, but a drop that an earlier run made has acted "
      "again, "
      "on a parameter that this dataset had trained since (remove that drop, and if the parameter "
      "is still gone, restore the checkpoint at the dataset's end)",
      Quoted(dataset_->name));
}

bool DatasetReader::IsNewest(size_t part) const {
  const StoredDataset& stored = *dataset_->parts[part];
  return part + 1 == sources_.size() && stored.record.serial == dataset_->newest.serial();
}

// What is left of earlier extensions comes first, whichever pass is asked for.
std::shared_ptr<BatchData> DatasetReader::NextOfAnyPart(std::optional<uint32_t> pass) {
  for (; part_ < sources_.size(); ++part_) {
    BatchSource& source = *sources_[part_];
    std::shared_ptr<BatchData> batch = source.Next(IsNewest(part_) ? pass : std::nullopt);
    ended_ = source.ended() && part_ + 1 == sources_.size();
    if (batch || !source.ended() || ended_ || !unpushed_.empty()) return batch;
  }
  ended_ = true;
  return nullptr;
}

bool DatasetReader::HasPass(uint32_t pass) {
  const auto lock = Enter();
  if (pass >= dataset_->newest.passes_begun()) return false;
  return pass == 0 || sources_.empty() || !IsNewest(sources_.size() - 1) ||
         sources_.back()->HasPass(pass);
}

// The master hears of the stop before it gets the batches back, or it would grant them again.
void DatasetReader::Stop() {
  const auto lock = Enter();
  NoteLoop(/*is_midway=*/false);
  for (const std::unique_ptr<BatchSource>& source : sources_) source->AskToStop();
  for (; !unpushed_.empty(); unpushed_.pop_front()) {
    BatchData& batch = *unpushed_.front();
    batch.state = State::kStopped;
    sources_[batch.part]->Void(*batch.grant);
  }
  for (const std::unique_ptr<BatchSource>& source : sources_) {
    source->HandBack({});
    source->AwaitStop();
  }
  ended_ = true;
}

bool DatasetReader::IsOpen(const BatchData& batch) const {
  const auto lock = Enter();
  return sources_[batch.part]->IsOpen(batch);
}

void DatasetReader::CheckRoom(size_t read_ahead) {
  const auto lock = Enter();
  if (unpushed_.size() > read_ahead && unpushed_.size() - read_ahead >= prefetch_)
    FailAsUnpushed("another");
}

void DatasetReader::AnnounceRounds() {
  const auto lock = Enter();
  for (const std::unique_ptr<BatchSource>& source : sources_) source->AnnounceRounds();
}

bool DatasetReader::IsOldest(const BatchData& batch) const {
  const auto lock = Enter();
  return !unpushed_.empty() && unpushed_.front().get() == &batch;
}

// The fault is the program's, so it does not count against the batches.
void DatasetReader::FailAsUnpushed(std::string_view asked_for) {
  HandBack();
  Fail(
      "dataset {}: a batch was neither pushed nor skipped when {} was asked for, and has been "
      "handed back (push or step with batch=batch, or call batch.skip(); to accumulate gradients, "
      "use a larger batch_size and batch.split())",
      Quoted(dataset_->name), asked_for);
}

void DatasetReader::CheckPushable(const BatchData& batch) const {
  switch (batch.state) {
    case State::kPushed:
      Fail("the batch was already pushed or skipped (put all of its gradients in one push)");
    case State::kHandedBack:
      Fail("the batch was handed back when its loop ended (push it while its iterator lives)");
    case State::kStopped: return;
    case State::kUnpushed: break;
  }
  for (auto earlier = unpushed_.begin(); earlier->get() != &batch; ++earlier) {
    if (sources_[batch.part]->MustPrecede(**earlier, batch))
      Fail("an earlier batch is not pushed yet (push or skip batches in the order that they came)");
  }
}

void DatasetReader::Push(BatchData& batch, const Operands& operands) {
  const auto lock = Enter();
  CheckPushable(batch);
  if (batch.state == State::kStopped) return RunUpdate(*connection_, {.outputs = operands.outputs});
  try {
    batch.refusal.clear();
    BatchSource& source = *sources_[batch.part];
    batch.is_trial ? source.PassTrial(batch, operands) : source.Push(batch, operands);
  } catch (const Error& error) {
    if (dynamic_cast<const InvalidArgument*>(&error) != nullptr) batch.refusal = error.what();
    // A push goes on to consult the master, and may read the next batch.
    if (!batch.was_delivered) throw;
    RethrowAfterChange("; the batch was applied, and pushing it again only finishes the call");
  }
  batch.state = State::kPushed;
  reporter_->CountRows(batch.was_new ? batch.indices.size() : 0);
  std::erase_if(unpushed_, [&](const auto& each) { return each.get() == &batch; });
}

}  // namespace gradwell
