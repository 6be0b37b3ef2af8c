#include "models/trainer.h"

#include <algorithm>
#include <cmath>

#include "client/save.h"
#include "models/encoder.h"
#include "models/pass_reader.h"
#include "models/scorer.h"
#include "models/serialize.h"

namespace gradwell {
namespace {

// Keeps one batch's gradient waiting, so that it travels with the pull for the next: a step is then
// one round trip.
class Learner {
 public:
  Learner(const Client& client, const Job& job, const ReportBatch& report)
      : client_(&client),
        job_(&job),
        report_(&report),
        model_(LiveModel::Open(client, job.schema)),
        scorer_(job.schema) {}

  // Takes the batch, and leaves an empty one in its place.
  void Step(Batch& batch, uint32_t pass) {
    parameters_.Reset(job_->schema, batch);
    counts_.resize(batch.ids().size());
    Outputs outputs = Operands<MutableArrayView>(batch, parameters_);
    outputs.emplace_back(model_.counts, batch.ids(), counts_);
    Exchange(outputs);

    gradients_.Reset(job_->schema, batch);
    loss_ = scorer_.Differentiate(batch, parameters_, gradients_);
    if (!std::isfinite(loss_)) throw Error("the loss is no longer finite (try a smaller --lr)");
    counting_ = pass == 0;
    Regularize(batch);
    std::swap(waiting_, batch);
    batch.Clear();
  }

  void Finish() { Exchange({}); }

 private:
  template <class View>
  std::vector<Operand<View>> Operands(const Batch& batch, BatchParameters& arrays) const {
    std::vector<Operand<View>> operands = {{model_.bias, arrays.bias},
                                           {model_.weights, batch.ids(), arrays.weights}};
    if (model_.factors) operands.emplace_back(*model_.factors, batch.ids(), arrays.factors);
    return operands;
  }

  void Exchange(const Outputs& outputs) {
    if (waiting_.size() == 0) return client_->Pull(outputs);
    Gradients gradients = Operands<ArrayView>(waiting_, gradients_);
    if (counting_) {
      decrements_ = waiting_.occurrences();
      for (float& count : decrements_) count = -count;
      gradients.emplace_back(model_.counts, waiting_.ids(), decrements_);
    }
    client_->PushPull(gradients, outputs);
    (*report_)(waiting_.size(), loss_);
  }

  // Each feature pays its penalty once a pass, spread over the rows that have it. That is ridge
  // regression's objective: a feature seen twice is held near zero, and one seen a million times is
  // left to the data, however many passes are made.
  //
  // The noise that factors could fit grows with the root of a feature's count, so past
  // kCommonCount their penalty does too.
  void Regularize(const Batch& batch) {
    constexpr double kCommonCount = 100;
    const size_t outputs = job_->schema.outputs();
    for (size_t i = 0; i < batch.ids().size(); ++i) {
      const auto penalize = [i](double l2, size_t width, const auto& values, auto& gradients) {
        for (size_t j = i * width; j < (i + 1) * width; ++j)
          gradients[j] += static_cast<float>(l2) * values[j];
      };
      const double here = batch.occurrences()[i];
      const double seen = std::max(counts_[i] + (counting_ ? here : 0), here);
      const double growth = std::sqrt(std::max(seen / kCommonCount, 1.0));
      penalize(job_->recipe.weight_l2 * here / seen, outputs, parameters_.weights,
               gradients_.weights);
      penalize(job_->recipe.factor_l2 * growth * here / seen, outputs * job_->schema.rank,
               parameters_.factors, gradients_.factors);
    }
  }

  const Client* client_;
  const Job* job_;
  const ReportBatch* report_;
  LiveModel model_;
  Scorer scorer_;
  BatchParameters parameters_;
  std::vector<float> counts_;

  Batch waiting_;
  BatchParameters gradients_;
  std::vector<float> decrements_;
  double loss_ = 0;
  bool counting_ = false;
};

}  // namespace

void LiveModel::Create(const Client& client, const Job& job, std::span<const float> bias,
                       uint64_t rows) {
  // At most this many, since each trainer may end each pass with a short batch.
  const uint64_t steps = job.recipe.passes * (rows / job.recipe.batch_size + job.trainer_count);
  // The accumulator's start keeps a first, tiny gradient from taking a whole step.
  const Adagrad adagrad = {.lr = {{0, job.recipe.lr}, {steps, 0}}, .initial_accumulator_value = 1};
  const Schema& schema = job.schema;
  client.OpenTensor(kBiasName, bias, adagrad);
  client.OpenTable(kWeightsName, schema.outputs(), adagrad);
  client.OpenTable(kCountsName, 1, SGD{.lr = 1.0});
  if (schema.rank > 0) {
    client.OpenTable(kFactorsName, schema.outputs() * schema.rank, adagrad,
                     Normal{.std = job.recipe.factor_std, .seed = job.seed});
  }
}

LiveModel LiveModel::Open(const Client& client, const Schema& schema) {
  LiveModel model = {client.GetTensor(kBiasName), client.GetTable(kWeightsName),
                     client.GetTable(kCountsName)};
  if (schema.rank > 0) model.factors = client.GetTable(kFactorsName);
  return model;
}

void LiveModel::Save(const Schema& schema, const std::string& path) const {
  std::vector<Table> tables = {weights};
  if (factors) tables.push_back(*factors);
  SaveModel(path, {bias}, tables, {{kSchemaKey, SchemaToJson(schema)}});
}

void RunTrainer(const Client& client, const Job& job, uint32_t trainer, const ReportBatch& report) {
  client.Initialize(/*selected=*/false, nullptr, kModelGroup);
  Encoder encoder(job.schema, job.layouts(), Labels::kRequired);
  Learner learner(client, job, report);
  Batch batch;
  for (uint32_t pass = 0; pass < job.recipe.passes; ++pass) {
    ReadPass(job, trainer, pass, [&](uint32_t file, const Record& record) {
      encoder.Encode(file, record, batch);
      if (batch.size() == job.recipe.batch_size) learner.Step(batch, pass);
    });
    if (batch.size() > 0) learner.Step(batch, pass);
  }
  learner.Finish();
}

}  // namespace gradwell
