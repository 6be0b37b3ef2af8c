#include <nlohmann/json.hpp>

#include <cmath>
#include <filesystem>
#include <sstream>

#include "base/file.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/data_flags.h"
#include "cli/describe.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "client/cluster.h"
#include "launch/local_servers.h"
#include "models/binding.h"
#include "models/evaluate.h"
#include "models/recipe.h"
#include "models/serialize.h"
#include "models/trainer.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

constexpr uint32_t kMaxLocalProcesses = 256;

struct TrainOptions {
  std::vector<std::string> files;
  SurveyOptions survey;
  ModelKind model = ModelKind::kLinear;
  std::optional<size_t> rank;
  RecipeChoices recipe;
  uint64_t seed = 0;
  std::optional<std::string> test;
  std::string out = "model.safetensors";
  std::string cluster;
  std::optional<uint32_t> servers;
  std::optional<uint32_t> shards;
  uint32_t trainers = 1;
  bool json = false;
};

struct Outcome {
  uint64_t rows;
  Seconds elapsed;
  double loss;
};

TrainOptions ParseOptions(Flags& flags) {
  TrainOptions options;
  flags.Positional("FILE", options.files, "CSV, TSV, LIBSVM, libffm or IDX, plain or gzip");
  flags.Choice("--model", options.model, {ModelKind::kLinear, ModelKind::kFm}, ModelName,
               "fm is a factorization machine (default: linear)");
  flags.Text("--test FILE", options.test, "Measure the model on this file");
  flags.Real("--holdout FRACTION", options.survey.holdout.fraction, 0, 1,
             "Measure it on this share of the rows, kept out of training");
  flags.Text("--out MODEL", options.out, "Where to write the model (default: " + options.out + ")");
  AddSurveyFlags(flags, options.survey);
  flags.Count("--passes N", options.recipe.passes, 1, 1'000'000, "(default: more for less data)");
  flags.Real("--lr RATE", options.recipe.lr, 0, 1000,
             "Adagrad's first rate (default: from the data)");
  flags.Count("--batch-size N", options.recipe.batch_size, 1, 1'000'000,
              "(default: from the data)");
  flags.Count("--rank N", options.rank, 1, kMaxDim,
              fmt::format("Factors for each feature of fm (default: {})", kDefaultRank));
  flags.Count("--seed N", options.seed, 0, UINT64_MAX,
              "For shuffling, --holdout and factors (default: 0)");
  flags.Count("--servers N", options.servers, 1, kMaxLocalProcesses,
              "Server processes to start (default: 1)");
  flags.Count("--trainers N", options.trainers, 1, kMaxLocalProcesses,
              "Trainer processes to start (default: 1)");
  flags.Count("--shards N", options.shards, 1, kMaxShardCount,
              fmt::format("Shards on those servers (default: {})", kDefaultShardCount));
  flags.Text("--cluster ADDRESS", options.cluster,
             "Use running servers (default: GRADWELL_CLUSTER, or start some)");
  flags.Switch("--json", options.json, "Print the results as one JSON object");
  flags.Parse();
  options.survey.holdout.seed = options.seed;
  if (options.cluster.empty() && !options.servers && !options.shards)
    options.cluster = InheritedClusterAddress();
  return options;
}

// Finds what would otherwise fail only after training.
void CheckOptions(const TrainOptions& options) {
  if (options.test && options.survey.holdout.fraction > 0)
    Fail("give --test or --holdout, not both");
  if (options.rank && options.model != ModelKind::kFm) Fail("--rank needs --model fm");
  if (!options.cluster.empty()) {
    if (options.servers || options.shards)
      Fail("--servers and --shards start servers, so they do not go with --cluster");
    ParseClusterAddress(options.cluster);
  }
  std::vector<std::string> inputs = options.files;
  if (options.test) inputs.push_back(*options.test);
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (std::filesystem::equivalent(input, options.out, missing)) {
      Fail("--out {} would overwrite the data", options.out);
    }
  }
  const AtomicFile trial(options.out);
}

Job PlanJob(const TrainOptions& options, const Survey& survey) {
  Job job = {survey.schema, ChooseRecipe(survey, options.recipe),
             survey.files,  options.survey.holdout,
             options.seed,  options.trainers};
  job.schema.model = options.model;
  if (options.model == ModelKind::kFm) job.schema.rank = options.rank.value_or(kDefaultRank);
  if (job.schema.rank * job.schema.outputs() > kMaxDim) {
    Fail("{} classes at --rank {} need more than {} factors a feature", job.schema.outputs(),
         job.schema.rank, kMaxDim);
  }
  if (job.holdout.fraction > 0 && survey.held_out_rows == 0) {
    Fail("--holdout {} of {} leaves none to test on", job.holdout.fraction,
         Counted(survey.training_rows, "row"));
  }
  return job;
}

// Starts the processes, trains, and saves the model. The processes are gone when it returns.
Outcome Train(const TrainOptions& options, const Survey& survey, const Job& job) {
  const std::string executable = OwnExecutable();
  Supervisor supervisor;
  std::string cluster = options.cluster;
  if (cluster.empty()) {
    cluster = StartLocalServers(supervisor, executable, options.servers.value_or(1),
                                options.shards.value_or(kDefaultShardCount))
                  .address;
  }
  Say(fmt::format("training {} for {} (batch size {}, rate {:.3g}) with {} and {}\n",
                  ModelName(job.schema.model), Counted(job.recipe.passes, "pass", "passes"),
                  job.recipe.batch_size, job.recipe.lr,
                  Counted(ParseClusterAddress(cluster).size(), "server"),
                  Counted(job.trainer_count, "trainer")));
  const auto watch_children = [&] { supervisor.Poll(std::chrono::milliseconds(0)); };
  const Client client =
      Client::Connect(cluster, {.timeout = std::nullopt, .check_interrupt = watch_children});
  const auto create = [&] {
    LiveModel::Create(client, job, survey.prior_scores, survey.training_rows);
  };
  if (!client.Initialize(/*selected=*/true, create, kModelGroup)) {
    Fail("the servers at {} already hold a model from `gradwell train` (restart them first)",
         cluster);
  }

  // For regression that shows the mean squared error, in the label's own unit.
  const double scale = job.schema.label.scale;
  std::optional<Progress> progress(
      std::in_place, survey.training_rows, job.recipe.passes,
      job.schema.objective == Objective::kRegression ? 2 * scale * scale : 1);
  const auto on_line = [&](std::string_view line) {
    uint64_t rows = 0;
    double loss = 0;
    std::istringstream(std::string(line)) >> rows >> loss;
    progress->Add(rows, loss);
  };
  const std::string encoded = EncodeJob(job);
  for (uint32_t i = 0; i < job.trainer_count; ++i) {
    std::vector<std::string> arguments = CommandLine(executable, "trainer");
    arguments.insert(arguments.end(), {"--cluster=" + cluster, fmt::format("--index={}", i)});
    supervisor.Start({fmt::format("trainer {}", i), arguments, encoded, on_line});
  }
  while (supervisor.busy()) supervisor.Poll(std::chrono::seconds(1));
  const Outcome outcome = {progress->rows(), progress->elapsed(), progress->loss()};
  progress.reset();
  if (outcome.rows != survey.training_rows * job.recipe.passes) {
    Fail("the trainers read {} rows, not {}: a file changed during training", outcome.rows,
         survey.training_rows * job.recipe.passes);
  }
  LiveModel::Open(client, job.schema).Save(job.schema, options.out);
  return outcome;
}

void PrintText(const TrainOptions& options, const Outcome& outcome,
               const std::optional<Evaluation>& test) {
  Print("trained on {} in {:.1f} s, to a loss of {:.4f}\n", Counted(outcome.rows, "row"),
        outcome.elapsed.count(), outcome.loss);
  if (test) {
    Print("tested on {}:", Counted(test->rows(), options.test ? "row" : "held-out row"));
    for (const Metric& metric : test->Metrics()) {
      Print("  {} {}", metric.title,
            std::isnan(metric.value) ? "undefined" : fmt::format("{:.4f}", metric.value));
    }
    Print("\n");
  }
  Print("wrote {}\n", options.out);
}

void PrintJson(const TrainOptions& options, const Job& job, const Outcome& outcome,
               const std::optional<Evaluation>& test) {
  nlohmann::ordered_json json = {
      {"model", ModelName(job.schema.model)},
      {"objective", ObjectiveName(job.schema.objective)},
      {"rows", outcome.rows / job.recipe.passes},
      {"passes", job.recipe.passes},
      {"seconds", outcome.elapsed.count()},
      {"rows_per_second", static_cast<double>(outcome.rows) / outcome.elapsed.count()},
      {"loss", outcome.loss},
      {"out", options.out}};
  if (test) {
    json["test"]["rows"] = test->rows();
    for (const Metric& metric : test->Metrics())
      json["test"][std::string(metric.key)] = metric.value;
  }
  Print("{}\n", json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace

void TrainCommand(Flags& flags) {
  const TrainOptions options = ParseOptions(flags);
  CheckOptions(options);
  const Survey survey = SurveyFiles(options.files, options.survey);
  Say(DescribeSurvey(survey));
  const Job job = PlanJob(options, survey);

  std::optional<TestRows> test_rows;
  if (options.test) {
    const Layout layout = Sniff(*options.test, HintsFor(job.schema, options.survey.hints));
    Say(fmt::format("{}: {}\n", layout.path, layout.Describe()));
    test_rows = {{layout}};
    CheckTestRows(job.schema, *test_rows);
  } else if (job.holdout.fraction > 0) {
    test_rows = {job.layouts(), job.holdout};
  }

  const Outcome outcome = Train(options, survey, job);
  std::optional<Evaluation> test;
  if (test_rows) test = Evaluate(options.out, *test_rows);
  options.json ? PrintJson(options, job, outcome, test) : PrintText(options, outcome, test);
}

}  // namespace gradwell
