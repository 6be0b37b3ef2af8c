#include <cmath>
#include <filesystem>

#include "base/atomic_file.h"
#include "base/json_library.h"
#include "base/standard_streams.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/data_flags.h"
#include "cli/describe.h"
#include "cli/following.h"
#include "cli/output.h"
#include "cli/pacing_flags.h"
#include "cli/training.h"
#include "data/finding.h"
#include "models/binding.h"
#include "models/evaluate.h"
#include "models/predictor.h"
#include "models/recipe.h"
#include "models/validation.h"
#include "models/warm_start.h"

namespace gradwell {
namespace {

struct TrainOptions {
  std::vector<std::string> files;
  SurveyOptions survey;
  std::optional<ModelKind> model;
  std::optional<size_t> rank;
  RecipeChoices recipe;
  uint64_t seed = 0;
  Pacing pacing;
  std::vector<std::string> test;
  std::optional<std::string> init;
  std::string out = "model.safetensors";
  LocalClusterOptions cluster;
  uint32_t trainers = 0;
  bool json = false;
  bool follows = false;
  std::optional<double> max_wait;
  std::optional<double> settle;
};

TrainOptions ParseOptions(Flags& flags) {
  TrainOptions options;
  flags.Positional(
      "FILE", options.files,
      "Parquet; CSV, TSV, LIBSVM, libffm or IDX, plain or under gzip, zstd or bzip2; or "
      "directories, patterns or s3:// prefixes of them");
  flags.Choice("--model", options.model, {ModelKind::kLinear, ModelKind::kFm}, ModelName,
               "fm is a factorization machine (default: linear)");
  flags.Value(
      "--test FILE", [&](const std::string& pattern) { options.test = FindDataFiles({pattern}); },
      "Measure the model on this file, directory or pattern");
  flags.Real("--holdout FRACTION", options.survey.holdout.fraction, 0, 1,
             "Measure it on this share of the rows, kept out of training");
  flags.Text("--init MODEL", options.init,
             "Start from this model's weights, and read the data as it did");
  flags.Text("--out MODEL", options.out, "Where to write the model (default: " + options.out + ")");
  flags.Switch("--follow", options.follows,
               "Train on files as they arrive, until `gradwell stop train` or a signal");
  flags.Duration(
      "--max-wait TIME", {}, [&](Seconds time) { options.max_wait = time.count(); },
      "For --follow: train rows that are too few for a batch after this long (default: 0.5s)");
  flags.Duration(
      "--settle TIME", {}, [&](Seconds time) { options.settle = time.count(); },
      "For --follow: take a file once it has not changed for this long (default: 2s, or 30s on a "
      "shared disk)");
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
  PacingFlags pacing(flags);
  LauncherFlags launcher(flags);
  flags.Switch("--json", options.json, "Print the results as one JSON object");
  flags.Parse();
  QueueStandardStreams();
  options.survey.holdout.seed = options.seed;
  options.pacing = pacing.Resolve();
  options.cluster = launcher.Resolve();
  options.trainers = launcher.trainers();
  if (!options.follows) options.files = FindDataFiles(options.files);
  return options;
}

void CheckFollowing(const TrainOptions& options) {
  if (!options.follows) {
    if (options.max_wait || options.settle) Fail("--max-wait and --settle need --follow");
    return;
  }
  if (options.recipe.passes || options.survey.holdout.fraction > 0) {
    Fail(
        "--follow trains each row once, and measures the loss on it first, so it takes no --passes "
        "or --holdout");
  }
  const std::filesystem::path out = std::filesystem::absolute(options.out).lexically_normal();
  for (const std::string& pattern : options.files) {
    const std::filesystem::path below =
        out.lexically_relative(std::filesystem::absolute(pattern).lexically_normal());
    if (!below.empty() && *below.begin() != "..")
      Fail("--out {} is among the files that are followed", options.out);
  }
}

// Finds what would otherwise fail only after training.
void CheckOptions(const TrainOptions& options) {
  CheckFollowing(options);
  if (!options.test.empty() && options.survey.holdout.fraction > 0)
    Fail("give --test or --holdout, not both");
  if (options.rank && !options.init && options.model != ModelKind::kFm)
    Fail("--rank needs --model fm");
  std::vector<std::string> inputs = options.files;
  inputs.insert(inputs.end(), options.test.begin(), options.test.end());
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (input == options.out || std::filesystem::equivalent(input, options.out, missing)) {
      Fail("--out {} would overwrite the data", options.out);
    }
  }
  const AtomicFile trial(options.out);
}

// `model` names the one whose schema the survey has, if any.
TrainingJob PlanJob(const TrainOptions& options, const Survey& survey,
                    const std::optional<std::string>& model) {
  TrainingJob job = {survey.schema, ChooseRecipe(survey, options.recipe, options.pacing),
                     options.survey.holdout, options.seed};
  // The first files say nothing of how many rows a stream will have.
  constexpr size_t kStreamBatchSize = 256;
  if (options.follows) job.recipe.batch_size = options.recipe.batch_size.value_or(kStreamBatchSize);
  Schema& schema = job.schema;
  if (!model) {
    schema.model = options.model.value_or(ModelKind::kLinear);
    if (schema.model == ModelKind::kFm) schema.rank = options.rank.value_or(kDefaultRank);
  } else if (options.model.value_or(schema.model) != schema.model ||
             options.rank.value_or(schema.rank) != schema.rank) {
    Fail("{} is {} of rank {}: leave --model and --rank out", *model, ModelName(schema.model),
         schema.rank);
  }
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

std::optional<TestRows> ChooseTestRows(const TrainOptions& options, const TrainingPlan& plan) {
  const TrainingJob& job = plan.job;
  if (job.holdout.fraction > 0) return TestRows{plan.survey.files, job.holdout};
  if (options.test.empty()) return std::nullopt;
  TestRows rows = {SniffForModel(job.schema, options.test, options.survey.hints)};
  Say(DescribeFiles(rows.files));
  CheckTestRows(job.schema, rows);
  return rows;
}

void PrintText(const TrainOptions& options, const Outcome& outcome,
               const std::optional<Evaluation>& test) {
  if (outcome.rows == 0 && !options.follows) Say("training had ended before this command began\n");
  Print("trained on {} in {:.1f} s{}\n", Counted(outcome.rows, "row"), outcome.elapsed.count(),
        std::isnan(outcome.loss) ? "" : fmt::format(", to a loss of {:.4f}", outcome.loss));
  if (test) {
    Print("tested on {}:", Counted(test->rows(), options.test.empty() ? "held-out row" : "row"));
    for (const Metric& metric : test->Metrics()) {
      Print("  {} {}", metric.title,
            std::isnan(metric.value) ? "undefined" : fmt::format("{:.4f}", metric.value));
    }
    Print("\n");
  }
  Print("wrote {}\n", options.out);
}

void PrintJson(const TrainOptions& options, const Survey& survey, const TrainingJob& job,
               const Outcome& outcome, const std::optional<Evaluation>& test) {
  nlohmann::ordered_json json = {
      {"model", ModelName(job.schema.model)},
      {"objective", ObjectiveName(job.schema.objective)},
      {"rows", survey.training_rows},
      {"passes", job.recipe.passes},
      {"weight_penalty", job.recipe.penalties.weights},
      {"seconds", outcome.elapsed.count()},
      {"rows_per_second", static_cast<double>(outcome.rows) / outcome.elapsed.count()},
      {"loss", outcome.loss},
      {"out", options.out}};
  if (job.schema.rank > 0) json["factor_penalty"] = job.recipe.penalties.factors;
  if (test) {
    json["test"]["rows"] = test->rows();
    for (const Metric& metric : test->Metrics())
      json["test"][std::string(metric.key)] = metric.value;
  }
  Print("{}\n", json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

// A stream that goes on from a checkpoint makes no plan, so the results are from the saved model.
Outcome FollowFiles(const TrainOptions& options, const TrainingRequest& request,
                    const PlanTraining& make_plan, TrainingPlan& plan,
                    std::optional<TestRows>& test_rows) {
  FollowedFiles files = {.hints = options.survey.hints, .settle = options.settle};
  files.max_wait = options.max_wait.value_or(files.max_wait);
  const Outcome outcome = Follow(
      options.cluster, options.trainers,
      {request, files, options.survey, options.recipe.batch_size, options.recipe.lr, options.seed},
      make_plan);
  plan.job.schema = SchemaOf(ModelFile(options.out));
  plan.job.recipe = {.passes = 1, .penalties = plan.job.schema.penalties.value_or(Penalties())};
  plan.survey.training_rows = outcome.rows;
  if (!test_rows) test_rows = ChooseTestRows(options, plan);
  return outcome;
}

}  // namespace

void TrainCommand(Flags& flags) {
  const TrainOptions options = ParseOptions(flags);
  CheckOptions(options);
  std::optional<ModelFile> init;
  if (options.init) init.emplace(*options.init);
  TrainingPlan plan;
  std::optional<TestRows> test_rows;
  const auto make_plan = [&](const std::vector<std::string>& files, const StoredModel& stored) {
    std::optional<Schema> schema = stored.schema;
    const std::optional<std::string> model = schema ? "the cluster's model" : options.init;
    if (!schema && init) schema = SchemaOf(*init);
    plan.survey = schema ? SurveyForModel(*schema, files, options.survey)
                         : SurveyFiles(files, options.survey);
    Say(DescribeSurvey(plan.survey));
    plan.job = PlanJob(options, plan.survey, model);
    test_rows = ChooseTestRows(options, plan);
    if (!schema && options.follows) {
      plan.job.schema.penalties = plan.job.recipe.penalties;
    } else if (!schema) {
      plan.job.schema.penalties = plan.job.recipe.penalties =
          stored.penalties ? *stored.penalties : ChoosePenalties(plan.survey, plan.job);
    }
    return plan;
  };
  const TrainingRequest request = {options.files, options.pacing, init ? &*init : nullptr,
                                   options.out};
  const Outcome outcome = options.follows
                              ? FollowFiles(options, request, make_plan, plan, test_rows)
                              : Train(options.cluster, options.trainers, request, make_plan);
  std::optional<Evaluation> test;
  if (test_rows) test = Evaluate(options.out, *test_rows);
  options.json ? PrintJson(options, plan.survey, plan.job, outcome, test)
               : PrintText(options, outcome, test);
}

}  // namespace gradwell
