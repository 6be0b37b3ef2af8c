#include "datasets/dataset_reader.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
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
                             std::shared_ptr<const StoredDataset> dataset, size_t prefetch)
    : connection_(std::move(connection)),
      reporter_(std::move(reporter)),
      dataset_(std::move(dataset)),
      prefetch_(prefetch) {
  if (dataset_->record.pacing.has_rounds()) {
    source_ = std::make_unique<RoundSource>(*connection_, dataset_, unpushed_);
  } else {
    source_ = std::make_unique<TaskSource>(*connection_, dataset_, unpushed_);
  }
}

DatasetReader::~DatasetReader() {
  if (connection_->forked()) return;
  HandBack(std::uncaught_exceptions() > exceptions_at_start_ ? kLoopFailed : "");
}

void DatasetReader::HandBack(const std::string& failure, size_t read_ahead) {
  for (; !unpushed_.empty(); unpushed_.pop_front()) {
    unpushed_.front()->state = State::kHandedBack;
    source_->Release(*unpushed_.front()->grant, unpushed_.size() > read_ahead ? failure : "");
  }
  source_->HandBack(failure);
}

std::optional<Batch> DatasetReader::Next(std::optional<uint32_t> pass, size_t read_ahead) {
  connection_->CheckProcess();
  if (pass && *pass >= dataset_->record.passes) {
    Fail("dataset {} has passes 0 to {}, and no pass {}", Quoted(dataset_->name),
         dataset_->record.passes - 1, *pass);
  }
  MakeRoom(read_ahead);
  while (pass && !unpushed_.empty() && unpushed_.front()->asked_pass < pass) {
    SkipOldest("the next pass was asked for");
  }
  std::shared_ptr<BatchData> batch = source_->Next(pass);
  if (!batch) return std::nullopt;
  batch->reader = weak_from_this();
  batch->asked_pass = pass;
  unpushed_.push_back(batch);
  return Batch(std::move(batch));
}

void DatasetReader::MakeRoom(size_t read_ahead) {
  if (unpushed_.size() > read_ahead && unpushed_.size() - read_ahead >= prefetch_)
    SkipOldest("another was asked for");
}

bool DatasetReader::IsOldest(const BatchData& batch) const {
  return !unpushed_.empty() && unpushed_.front().get() == &batch;
}

void DatasetReader::SkipOldest(std::string_view why) {
  const std::shared_ptr<BatchData> oldest = unpushed_.front();
  WarnCaller(
      "dataset {}: skipping a batch that was not pushed when {} (push it with its batch, skip it, "
      "or raise prefetch)",
      Quoted(dataset_->name), why);
  Push(*oldest, {});
  oldest->state = State::kSkipped;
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
  for (auto earlier = unpushed_.begin(); earlier->get() != &batch; ++earlier) {
    if (source_->MustPrecede(**earlier, batch))
      Fail("an earlier batch is not pushed yet (push or skip batches in the order that they came)");
  }
}

void DatasetReader::Push(BatchData& batch, const Operands& operands) {
  connection_->CheckProcess();
  CheckPushable(batch);
  try {
    source_->Push(batch, operands);
  } catch (const Error&) {
    // A push goes on to consult the master, and may read the next batch.
    if (!batch.was_delivered) throw;
    RethrowAfterChange("; the batch was applied, and pushing it again only finishes the call");
  }
  batch.state = State::kPushed;
  reporter_->CountRows(batch.was_new ? batch.indices.size() : 0);
  std::erase_if(unpushed_, [&](const auto& each) { return each.get() == &batch; });
}

}  // namespace gradwell
