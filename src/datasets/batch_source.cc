#include "datasets/batch_source.h"

#include "base/fail.h"
#include "base/log.h"

namespace gradwell {

BatchSource::BatchSource(ClusterConnection& connection,
                         std::shared_ptr<const StoredDataset> dataset, const Unpushed& unpushed)
    : connection_(&connection),
      dataset_(std::move(dataset)),
      unpushed_(&unpushed),
      master_(connection.membership("a dataset"), dataset_->name, dataset_->record) {}

wire::TaskAsk BatchSource::AskFor(std::optional<uint32_t> pass, bool cannot_wait) {
  wire::TaskAsk ask;
  if (pass) ask.set_pass(*pass);
  ask.set_cannot_wait(cannot_wait);
  return ask;
}

wire::TaskAnswer BatchSource::Ask(const wire::TaskAsk& ask) {
  const std::function<void()> check_loss = [this] { connection_->cluster().routing(); };
  Waiter waiter = connection_->NewWaiter().Checking(check_loss);
  wire::TaskAnswer answer = master_.Ask(ask, waiter);
  if (!answer.failure().empty())
    Fail<Error>("dataset {}: {}", Quoted(dataset_->name), answer.failure());
  return answer;
}

void BatchSource::NoteEnd(bool ended, std::optional<uint32_t> pass) {
  ended_ = ended;
  if (ended && (!pass || *pass + 1 == dataset_->record.passes))
    connection_->ledger().NoteEnded(dataset_->name);
}

std::shared_ptr<Grant> BatchSource::NewGrant(uint64_t ordinal, uint64_t floor) const {
  auto grant = std::make_shared<Grant>();
  grant->generation = master_.generation();
  grant->stream.set_dataset(Number(dataset_->record.id));
  grant->stream.set_ordinal(ordinal);
  grant->stream.set_floor(floor);
  return grant;
}

bool BatchSource::IsHeld(const Grant& grant) const {
  return grant.is_held() && grant.generation == master_.generation();
}

void BatchSource::Release(Grant& grant, const std::string& failure) {
  if (IsHeld(grant)) master_.Release(grant.stream.ordinal(), failure);
  grant.End();
}

void BatchSource::Void(Grant& grant) {
  Release(grant);
  grant.state = Grant::State::kVoid;
}

void BatchSource::Void(Grant& grant, const VoidGrant& reason) {
  const bool is_rewound = connection_->cluster().routing()->generation != grant.generation;
  Log(is_rewound ? LogLevel::kDebug : LogLevel::kWarning, "handing a task back: {}", reason.what());
  Void(grant);
}

void BatchSource::WorkOn(Grant& grant, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    Release(grant, error.what());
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
  WorkOn(*grant, [&] { batch = cutter.Cut(task, number, [&] { waiter.CheckIn({}); }); });
  batch->grant = grant;
  return batch;
}

void BatchSource::Prepare(Call& call, const Grant& grant, uint64_t number) const {
  call.waiter() = call.waiter().Checking(still_working_);
  call.UseTask({&grant.stream, number, grant.generation});
}

void BatchSource::Send(BatchData& batch, const Operands& operands) {
  Call call(*connection_);
  Prepare(call, *batch.grant, batch.number);
  call.Add(operands);
  call.Run();
  batch.was_new |= call.applied();
  batch.was_delivered = true;
}

std::vector<uint64_t> BatchSource::AskShards(const Grant& grant, wire::Action action) {
  Call call(*connection_);
  Prepare(call, grant, 0);
  return call.AskEveryShard(action, ParameterKey{grant.stream.dataset()});
}

}  // namespace gradwell
