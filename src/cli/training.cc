#include "cli/training.h"

#include <algorithm>
#include <sstream>

#include "base/log.h"
#include "calls/audit.h"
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
double ShareDone(const LocalCluster& cluster) {
  const std::vector<DatasetStatus> datasets = cluster.PeekAtQueues();
  if (datasets.empty()) return 0;
  const QueueRecord& queue = datasets[0].queue;
  const uint64_t total = queue.tasks * queue.passes;
  return queue.ended()
             ? 1
             : static_cast<double>(std::min(queue.floor, total - 1)) / static_cast<double>(total);
}

// A rewind goes back to a checkpoint that has the end of training, unless the audit says otherwise.
void SaveTrained(const Client& client, const std::string& path) {
  ClusterConnection& connection = *ClientCore::ConnectionOf(client);
  connection.ledger().NoteEnded(kDatasetName);
  for (;;) {
    const Generation generation = AwaitGeneration(connection);
    try {
      return client.Save(path);
    } catch (const DataLoss&) {
      if (AwaitGeneration(connection) == generation) throw;
    }
  }
}

Outcome RunTrainers(LocalCluster& cluster, Program trainer, uint32_t count, const Survey& survey,
                    const TrainingJob& job) {
  Progress progress(survey.training_rows, job.recipe.passes, job.loss_scale(), ShareDone(cluster));
  trainer.on_line = [&](std::string_view line) {
    uint64_t rows = 0;
    double loss = 0;
    std::istringstream(std::string(line)) >> rows >> loss;
    progress.Add(rows, loss);
  };
  cluster.StartTrainers(trainer, count, LocalCluster::Restart::kOnlyIfKilled);
  // Trainers leave at the end, but one that is paused would not.
  for (double share = 0; cluster.has_trainers() && share < 1;) {
    share = ShareDone(cluster);
    if (share < 1) progress.Reach(share);
    cluster.PollWhileTraining(Seconds(1));
  }
  cluster.StopTrainers();
  progress.Reach(1);
  return {progress.rows(), progress.elapsed(), progress.loss()};
}

}  // namespace

Outcome Train(LocalClusterOptions options, uint32_t trainers, const Survey& survey,
              const TrainingJob& job, const Pacing& pacing, const ModelFile* init,
              const std::string& out) {
  Program trainer = {.arguments = CommandLine(OwnExecutable(), "trainer"), .input = EncodeJob(job)};
  ClientSetup setup = {.role = roles::kLauncher};
  if (!options.address.empty()) setup.fixed_servers = FixedServersOf(options.address);
  if (!setup.fixed_servers.empty()) {
    // Those have no task queue, so one is started here.
    trainer.arguments.push_back("--fixed-servers=" + std::exchange(options.address, {}));
    options.masters = 1;
  }
  options.dataset = kDatasetName;
  AllowManyConnections();
  LocalCluster cluster(OwnExecutable(), options);
  setup.store = cluster.address();
  Outcome outcome{};
  cluster.Run([&] {
    const Client client = ClientCore::Connect(
        setup, {.timeout = std::nullopt, .check_interrupt = cluster.supervise()});
    Say(fmt::format("training {} for {} (batch size {}, rate {:.3g}{}) with {} in {}\n",
                    ModelName(job.schema.model), Counted(job.recipe.passes, "pass", "passes"),
                    job.recipe.batch_size, job.recipe.lr,
                    pacing.has_rounds() ? ", " + pacing.Describe() : "",
                    Counted(trainers, "trainer"), cluster.address()));

    cluster.AnnounceDashboard();
    cluster.WarnIfUnprotected();

    const uint64_t steps =
        OpenJobDataset(client, job, survey.files, pacing)->steps_per_pass() * job.recipe.passes;
    const auto create = [&] { LiveModel::Create(client, job, survey.prior_scores, steps, init); };
    if (!client.Initialize(create, kModelGroup)) {
      if (!setup.fixed_servers.empty())
        Fail("the fixed servers already hold a model from `gradwell train` (restart them first)");
      if (init != nullptr) {
        Log(LogLevel::kWarning,
            "the cluster has its model already, so the weights of {} are not used", init->path());
      }
    }
    outcome = RunTrainers(cluster, trainer, trainers, survey, job);
    cluster.Finish([&] { SaveTrained(client, out); });
  });
  return outcome;
}

}  // namespace gradwell
