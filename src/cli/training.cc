#include "cli/training.h"

#include <algorithm>
#include <sstream>

#include "base/log.h"
#include "calls/audit.h"
#include "checkpoint/choice.h"
#include "cli/cluster_flags.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "client/core.h"
#include "launch/local_servers.h"
#include "membership/cluster_address.h"
#include "models/serialize.h"
#include "models/trainer.h"

namespace gradwell {
namespace {

// From 0, to 1 once the dataset has ended.
double ShareDone(const LocalCluster& cluster, const OpenedDataset& dataset) {
  if (dataset.parts.empty()) return 1;
  const std::vector<DatasetStatus> queues = cluster.PeekAtQueues();
  const auto last = std::ranges::find(queues, dataset.parts.back()->record.id,
                                      [](const DatasetStatus& each) { return each.queue.id; });
  if (last == queues.end()) return 0;
  const QueueRecord& queue = last->queue;
  const uint64_t total = queue.tasks * queue.passes;
  return queue.ended()
             ? 1
             : static_cast<double>(std::min(queue.floor, total - 1)) / static_cast<double>(total);
}

Outcome RunTrainers(LocalCluster& cluster, Program trainer, uint32_t count,
                    const TrainingPlan& plan, const OpenedDataset& dataset) {
  const auto& [survey, job] = plan;
  Progress progress(survey.training_rows, job.recipe.passes, job.loss_scale(),
                    ShareDone(cluster, dataset));
  trainer.on_line = [&](std::string_view line) {
    uint64_t rows = 0;
    double loss = 0;
    std::istringstream(std::string(line)) >> rows >> loss;
    progress.Add(rows, loss);
  };
  trainer.input = EncodeJob(job);
  cluster.StartTrainers(trainer, count, LocalCluster::Restart::kOnlyIfKilled);
  // Trainers leave at the end, but one that is paused would not.
  for (double share = 0; cluster.has_trainers() && share < 1;) {
    share = ShareDone(cluster, dataset);
    if (share < 1) progress.Reach(share);
    cluster.PollWhileTraining(Seconds(1));
  }
  cluster.StopTrainers();
  progress.Reach(1);
  return {progress.rows(), progress.elapsed(), progress.loss()};
}

// Today's survey would not find a schema that has no penalties, as those of format 1 have none.
StoredModel FindStoredModel(const Client& client, const Outlook& outlook) {
  std::optional<Schema> schema = FindStoredSchema(client);
  const bool is_first_data = !outlook.is_later && !outlook.paths.empty();
  if (!schema && !is_first_data) {
    Fail("the cluster's dataset {} is not from `gradwell train` (use another cluster)",
         Quoted(kDatasetName));
  }
  if (schema && schema->penalties && is_first_data) return {.penalties = schema->penalties};
  return {.schema = std::move(schema)};
}

bool MayHoldModel(const LocalClusterOptions& options) {
  const CheckpointOptions& checkpoints = options.master.checkpoints;
  return !options.address.empty() || !checkpoints.restore.empty() ||
         !CheckpointsIn(FileSystem::Any(), checkpoints.directory).empty();
}

}  // namespace

void SaveTrained(const Client& client, const OpenedDataset& dataset, const std::string& path) {
  ClusterConnection& connection = *ClientCore::ConnectionOf(client);
  for (const auto& part : dataset.parts) connection.ledger().NoteEnded(part->name, part->record);
  for (;;) {
    const Generation generation = AwaitGeneration(connection);
    try {
      return client.Save(path);
    } catch (const DataLoss&) {
      if (AwaitGeneration(connection) == generation) throw;
    }
  }
}

Outcome Train(LocalClusterOptions options, uint32_t trainers, const TrainingRequest& request,
              const PlanTraining& make_plan) {
  Program trainer = {.arguments = CommandLine(OwnExecutable(), "trainer")};
  ClientSetup setup = {.role = roles::kLauncher};
  if (!options.address.empty()) setup.fixed_servers = FixedServersOf(options.address);
  if (!setup.fixed_servers.empty()) {
    // Those have no task queue, so one is started here.
    trainer.arguments.push_back("--fixed-servers=" + std::exchange(options.address, {}));
    options.masters = 1;
  }
  options.dataset = kDatasetName;
  // Where it can, a fault in the data shows before any process is started.
  std::optional<TrainingPlan> plan;
  if (!MayHoldModel(options)) plan = make_plan(request.files, {});
  AllowManyConnections();
  LocalCluster cluster(OwnExecutable(), options);
  setup.store = cluster.address();
  Outcome outcome{};
  cluster.Run([&] {
    const Client client = ClientCore::Connect(
        setup, {.timeout = std::nullopt, .check_interrupt = cluster.supervise()});
    ClusterConnection& connection = *ClientCore::ConnectionOf(client);
    if (IsStream(connection, kDatasetName)) {
      Fail("the cluster's model is trained on a stream (give --follow, or use another cluster)");
    }
    const Outlook outlook = LookAhead(connection, kDatasetName, request.files);
    const bool has_files = !outlook.paths.empty();
    if (!plan)
      plan = make_plan(has_files ? outlook.paths : request.files, FindStoredModel(client, outlook));
    const TrainingJob& job = plan->job;
    const Pacing& pacing = request.pacing;
    const ModelFile* const init = request.init;
    Say(fmt::format(
        "training {} for {} (batch size {}, rate {:.3g}, penalty {:g}{}) with {} in {}\n",
        ModelName(job.schema.model), Counted(job.recipe.passes, "pass", "passes"),
        job.recipe.batch_size, job.recipe.lr, job.recipe.penalties.weights,
        pacing.has_rounds() ? ", " + pacing.Describe() : "", Counted(trainers, "trainer"),
        cluster.address()));

    cluster.AnnounceDashboard();
    cluster.WarnIfUnprotected();

    const std::shared_ptr<const OpenedDataset> dataset =
        has_files ? OpenJobDataset(client, job, request.files, plan->survey.files, pacing)
                  : FindDataset(connection, kDatasetName);
    const uint64_t steps = dataset->steps_per_pass() * job.recipe.passes;
    const auto create = [&] {
      LiveModel::Create(client, job, plan->survey.prior_scores, steps, init);
    };
    if (!client.Initialize(create, kModelGroup)) {
      if (!setup.fixed_servers.empty())
        Fail("the fixed servers already hold a model from `gradwell train` (restart them first)");
      if (init != nullptr) {
        Log(LogLevel::kWarning,
            "the cluster has its model already, so the weights of {} are not used", init->path());
      }
    }
    outcome = RunTrainers(cluster, trainer, trainers, *plan, *dataset);
    cluster.Finish([&] { SaveTrained(client, *dataset, request.out); });
  });
  return outcome;
}

}  // namespace gradwell
