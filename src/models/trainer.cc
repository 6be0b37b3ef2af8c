#include "models/trainer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "client/core.h"
#include "client/load.h"
#include "client/open_dataset.h"
#include "data/indexing.h"
#include "datasets/dataset_reader.h"
#include "membership/model_notes.h"
#include "models/encoder.h"
#include "models/scorer.h"
#include "models/serialize.h"

namespace gradwell {
namespace {

// Keeps one batch's gradient waiting, so that it travels with the pull for the next: a step is then
// one round trip.
class Learner {
 public:
  Learner(const Client& client, const TrainingJob& job, const OpenedDataset& dataset,
          const ReportBatch& report)
      : client_(&client),
        job_(&job),
        report_(&report),
        model_(LiveModel::Open(client, job, dataset)),
        scorer_(job.schema) {}

  // Takes the features of `source`, and leaves none in their place.
  void Step(FeatureBatch& batch, const Batch& source) {
    if (batch.size() == 0) {
      Flush();
      return source.Skip();
    }
    parameters_.Reset(job_->schema, batch);
    counts_.resize(batch.ids().size());
    Outputs outputs = Operands<MutableArrayView>(batch, parameters_);
    outputs.emplace_back(model_.counts, batch.ids(), counts_);
    Exchange(outputs);

    gradients_.Reset(job_->schema, batch);
    loss_ = scorer_.Differentiate(batch, parameters_, gradients_);
    if (!std::isfinite(loss_)) throw Error("the loss is no longer finite (try a smaller --lr)");
    counting_ = source.pass_index() == 0;
    for (size_t i = 0; counting_ && i < counts_.size(); ++i) counts_[i] += batch.occurrences()[i];
    scorer_.Penalize(job_->recipe.penalties, batch, counts_, parameters_, gradients_);
    source_ = source;
    std::swap(waiting_, batch);
    batch.Clear();
  }

  void Flush() {
    if (source_) Exchange({});
  }

 private:
  template <class View>
  std::vector<Operand<View>> Operands(const FeatureBatch& batch, BatchParameters& arrays) const {
    std::vector<Operand<View>> operands = {{model_.bias, arrays.bias},
                                           {model_.weights, batch.ids(), arrays.weights}};
    if (model_.factors) operands.emplace_back(*model_.factors, batch.ids(), arrays.factors);
    return operands;
  }

  void Exchange(const Outputs& outputs) {
    if (!source_) return client_->Pull(outputs);
    Gradients gradients = Operands<ArrayView>(waiting_, gradients_);
    if (counting_) {
      decrements_ = waiting_.occurrences();
      // A round's gradients are averaged, and these are to add up.
      const auto among = static_cast<float>(DatasetReader::DataOf(*source_).averaged_over());
      for (float& count : decrements_) count *= -among;
      gradients.emplace_back(model_.counts, waiting_.ids(), decrements_);
    }
    client_->PushPull(gradients, outputs, *source_);
    if (DatasetReader::DataOf(*source_).was_new) (*report_)(waiting_.size(), loss_);
    source_.reset();
  }

  const Client* client_;
  const TrainingJob* job_;
  const ReportBatch* report_;
  LiveModel model_;
  Scorer scorer_;
  BatchParameters parameters_;
  std::vector<float> counts_;

  std::optional<Batch> source_;
  FeatureBatch waiting_;
  BatchParameters gradients_;
  std::vector<float> decrements_;
  double loss_ = 0;
  bool counting_ = false;
};

Encoder EncoderFor(const Schema& schema, const Manifest& manifest) {
  std::vector<Layout> files;
  for (const IndexedFile& file : manifest.files) files.push_back(file.layout);
  return {schema, std::move(files), Labels::kRequired};
}

// Turns batches into features, for whichever extension or segment each is of.
class BatchEncoder {
 public:
  BatchEncoder(const TrainingJob& job, DatasetReader& reader) : job_(&job), reader_(&reader) {}

  // No survey has seen a stream's rows, so one that does not fit is set aside.
  void Encode(const BatchData& batch, FeatureBatch& features) {
    if (batch.dataset != data_) encoder_.emplace(EncoderFor(job_->schema, batch.dataset->manifest));
    data_ = batch.dataset;
    uint64_t unfit = 0;
    std::string account;
    for (size_t i = 0; i < batch.indices.size(); ++i) {
      if (job_->holdout.Contains(batch.indices[i] - data_->plan.FirstRowOf(batch.files[i])))
        continue;
      try {
        encoder_.value().Encode(batch.files[i], {batch.records[i], batch.lines[i]}, features);
      } catch (const InvalidArgument& error) {
        if (!job_->followed) throw;
        features.DropOpenRow();
        if (unfit++ == 0) account = error.what();
      }
    }
    if (unfit != 0) reader_->SetAside(batch, unfit, account);
  }

 private:
  const TrainingJob* job_;
  DatasetReader* reader_;
  std::shared_ptr<const StoredDataset> data_;
  std::optional<Encoder> encoder_;
};

}  // namespace

void LiveModel::Create(const Client& client, const TrainingJob& job, std::span<const float> bias,
                       uint64_t steps, const ModelFile* init) {
  const Adagrad adagrad =
      AdagradAt(steps == 0 ? Schedule(job.recipe.lr) : Schedule({{0, job.recipe.lr}, {steps, 0}}));
  const Schema& schema = job.schema;
  client.OpenTensor(kBiasName, bias, adagrad);
  client.OpenTable(kWeightsName, schema.outputs(), adagrad);
  client.OpenTable(kCountsName, 1, SGD{.lr = 1.0});
  if (schema.rank > 0) {
    const bool is_saved = init != nullptr && init->specs().contains(kFactorsName);
    const RowInit start =
        is_saved ? init->specs().at(kFactorsName).init : RowInit{job.recipe.factor_std, job.seed};
    client.OpenTable(kFactorsName, schema.outputs() * schema.rank, adagrad,
                     start.is_uniform() ? start.ToInitializer() : Normal{start.std, start.seed});
  }
  if (init != nullptr) LoadModel(client, *init);
}

LiveModel LiveModel::Open(const Client& client, const TrainingJob& job,
                          const OpenedDataset& dataset) {
  LiveModel model = {client.GetTensor(kBiasName), client.GetTable(kWeightsName),
                     client.GetTable(kCountsName)};
  if (job.schema.rank > 0) model.factors = client.GetTable(kFactorsName);
  if (job.followed ? job.recipe.lr == 0 : dataset.newest.number() == 0) return model;
  const uint64_t steps = dataset.steps_per_pass() * job.recipe.passes;
  const Adagrad adagrad =
      AdagradAt(job.followed ? Schedule(job.recipe.lr)
                             : Schedule::PerDataset({{0, job.recipe.lr}, {steps, 0}}));
  client.OpenTensor(kBiasName, std::vector<float>(model.bias.size()), adagrad);
  for (const std::optional<Table>& table : {std::optional(model.weights), model.factors}) {
    if (table) client.OpenTable(table->name(), table->dim(), adagrad, table->initializer());
  }
  return model;
}

std::optional<Schema> FindStoredSchema(const Client& client) {
  ClusterConnection& connection = *ClientCore::ConnectionOf(client);
  Waiter waiter = connection.NewWaiter();
  const ModelNotes notes = ReadModelNotes(connection.membership().store(), waiter);
  if (!notes.metadata.contains(kSchemaKey)) return std::nullopt;
  return SchemaFromJson(notes.metadata.at(kSchemaKey));
}

void StoreSchema(const Client& client, const Schema& schema) {
  ClusterConnection& connection = *ClientCore::ConnectionOf(client);
  Waiter waiter = connection.NewWaiter();
  const ModelNotes notes = {{{kSchemaKey, SchemaToJson(schema)}}, {kCountsName}};
  WriteModelNotes(connection.membership().store(), notes, waiter);
}

std::shared_ptr<const OpenedDataset> OpenJobDataset(const Client& client, const TrainingJob& job,
                                                    const std::vector<std::string>& paths,
                                                    const std::vector<Layout>& files,
                                                    const Pacing& pacing) {
  ClusterConnection& connection = *ClientCore::ConnectionOf(client);
  // Trainers drop the held-out rows from each batch, which leaves about the size that was chosen.
  const double rows = static_cast<double>(job.recipe.batch_size) / (1 - job.holdout.fraction);
  const auto read = [&](const std::vector<std::string>& wanted, Manifest& manifest) {
    const std::set<std::string> is_wanted(wanted.begin(), wanted.end());
    std::vector<Layout> layouts = files;
    std::erase_if(layouts, [&](const Layout& file) { return !is_wanted.contains(file.path); });
    manifest.files = IndexFiles(layouts, connection.options().check_interrupt);
  };
  const DatasetRequest request = {
      .manifest = {.patterns = paths,
                   .batching = {.batch_size = static_cast<uint64_t>(std::llround(rows)),
                                .passes = job.recipe.passes,
                                .shuffle = true,
                                .seed = job.seed,
                                .pacing = pacing},
                   .purpose = Hash(EncodeJob(job))},
      .read = read,
      .advice =
          "a cluster trains one model: give the same files and flags, add files once it has "
          "ended, or use another cluster and another --checkpoint-dir"};
  std::shared_ptr<const OpenedDataset> dataset =
      OpenStoredDataset(connection, kDatasetName, request);
  StoreSchema(client, job.schema);
  return dataset;
}

Dataset OpenJobStream(const Client& client, const TrainingJob& job) {
  const FollowedFiles& files = job.followed.value();
  const DatasetOptions options = {.batch_size = job.recipe.batch_size,
                                  .seed = job.seed,
                                  .prefetch = 2,
                                  .consistency = files.pacing.consistency,
                                  .round_size = files.pacing.round_size,
                                  .staleness = files.pacing.staleness,
                                  .max_wait = files.max_wait,
                                  .settle = files.settle};
  const FileReading reading = {
      .sniff =
          [&](const std::string& path) {
            return SniffForModel(job.schema, {path}, files.hints).at(0);
          },
      .check = [&](const Manifest& file) { EncoderFor(job.schema, file); }};
  return OpenStream(client, kDatasetName, {.patterns = files.patterns}, options,
                    {.files = reading});
}

void RunTrainer(const Client& client, const TrainingJob& job, const ReportBatch& report) {
  const std::shared_ptr<const OpenedDataset> stored =
      FindDataset(*ClientCore::ConnectionOf(client), kDatasetName);
  if (!stored) Fail("the cluster has no dataset from `gradwell train`");
  Learner learner(client, job, *stored, report);
  Dataset data =
      job.followed ? OpenJobStream(client, job) : ReadDataset(client, stored, /*prefetch=*/2);
  BatchEncoder encoder(job, *DatasetReader::Of(data));
  for (FeatureBatch features; !data.ended(); learner.Flush()) {
    while (const std::optional<Batch> batch = data.Next()) {
      encoder.Encode(DatasetReader::DataOf(*batch), features);
      learner.Step(features, *batch);
    }
  }
}

}  // namespace gradwell
