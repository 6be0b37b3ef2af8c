#include "cli/following.h"

#include <cmath>
#include <sstream>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/wording.h"
#include "cli/cluster_flags.h"
#include "cli/output.h"
#include "client/core.h"
#include "launch/local_servers.h"
#include "membership/cluster_address.h"
#include "models/binding.h"
#include "models/recipe.h"
#include "models/serialize.h"
#include "models/trainer.h"
#include "models/warm_start.h"
#include "streams/arrivals.h"
#include "streams/file_intake.h"

namespace gradwell {
namespace {

// Each batch's loss is from before it was trained on, so this measures the model on unseen rows.
class RunningLoss {
 public:
  explicit RunningLoss(double scale) : scale_(scale) {}

  void Add(uint64_t rows, double summed_loss) {
    constexpr double kRemembered = 100'000;
    const double kept = std::exp(-static_cast<double>(rows) / kRemembered);
    recent_rows_ = kept * recent_rows_ + static_cast<double>(rows);
    recent_loss_ = kept * recent_loss_ + summed_loss;
    rows_ += rows;
    unshown_loss_ += summed_loss;
  }

  // A log gets fewer lines as a run goes on, and none while the stream is idle.
  void ShowIfDue() {
    if (rows_ == shown_rows_ || Since(shown_at_) < std::min(Since(start_) / 4, Seconds(60))) return;
    const uint64_t rows = rows_ - std::exchange(shown_rows_, rows_);
    Say(fmt::format(
        "{} trained  loss {:.4f} on the last {}, before training on them\n", Counted(rows_, "row"),
        scale_ * std::exchange(unshown_loss_, 0) / static_cast<double>(rows), WithCommas(rows)));
    shown_at_ = Clock::now();
  }

  Outcome outcome() const { return {rows_, Since(start_), scale_ * recent_loss_ / recent_rows_}; }

 private:
  const double scale_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point shown_at_ = start_;
  uint64_t rows_ = 0;
  uint64_t shown_rows_ = 0;
  double unshown_loss_ = 0;
  double recent_rows_ = 0;
  double recent_loss_ = 0;
};

// A writer may leave such a file for each hour in which nothing happened.
bool HasOnlyHeader(const ListedFile& file, const LayoutHints& hints) {
  if (file.size > 64 * kKiB) return false;
  const std::optional<Intake> intake = TakeIn(file.path, nullptr, nullptr, {hints}, [] {});
  return intake && intake->refusal.empty() && intake->manifest.rows == 0;
}

std::vector<std::string> AwaitFirstFiles(const FollowingRequest& request, Waiter waiter) {
  const std::vector<std::string>& patterns = request.training.files;
  ListFiles(patterns);  // Throws if they are wrong.
  const std::optional<double>& settle = request.files.settle;
  for (Settling settling(settle ? std::optional(Seconds(*settle)) : std::nullopt);;) {
    std::vector<std::string> whole;
    std::string trouble;
    try {
      for (const ListedFile& file : ListArrivals(patterns)) {
        if (settling.IsWhole(file) && !HasOnlyHeader(file, request.files.hints))
          whole.push_back(file.path);
      }
    } catch (const Timeout& error) {
      trouble = fmt::format(" ({})", error.what());
    }
    if (!whole.empty()) return whole;
    settling.EndLook();
    waiter.Pause(Seconds(0.25),
                 [&] { return "the first file of " + ListSome(patterns) + trouble; });
  }
}

// The flags name columns as files do, so it takes a file that fits the model to check them.
void CheckColumnFlags(const Schema& schema, const FollowingRequest& request) {
  std::optional<Layout> layout;
  for (const ListedFile& file : ListFiles(request.training.files)) {
    try {
      const Layout own = SniffForModel(schema, {file.path}, request.survey.hints).at(0);
      if (schema.format == Format::kCsv) BindColumns(schema, own, Labels::kRequired);
      layout = own;
      break;
    } catch (const InvalidArgument& error) {
      Log(LogLevel::kDebug, "{}", error.what());
    }
  }
  if (layout) return CheckOptions(schema, *layout, request.survey);
  if (!request.survey.Choices().empty())
    Log(LogLevel::kWarning, "the stream goes on with its model's columns, whatever the flags say");
}

// A stream that exists needs no files to go on, and keeps its rate unless it is given another.
TrainingJob ResumedJob(const Schema& schema, const OpenedDataset& stream,
                       const FollowingRequest& request) {
  CheckColumnFlags(schema, request);
  return {schema,
          {.passes = 1,
           .batch_size = request.batch_size.value_or(stream.outline.batching.batch_size),
           .lr = request.lr.value_or(0),
           .penalties = ChooseRecipe({.schema = schema, .training_rows = 1}, {}).penalties},
          {},
          request.seed};
}

TrainingJob StartJob(const Client& client, const FollowingRequest& request,
                     const PlanTraining& make_plan) {
  ClusterConnection& connection = *ClientCore::ConnectionOf(client);
  const std::optional<Schema> schema = FindStoredSchema(client);
  const std::shared_ptr<const OpenedDataset> stored = FindDataset(connection, kDatasetName);
  if (stored && !schema) {
    Fail("the cluster's dataset {} is not from `gradwell train` (use another cluster)",
         Quoted(kDatasetName));
  }
  if (stored && stored->outline.is_stream) return ResumedJob(*schema, *stored, request);
  const TrainingPlan plan =
      make_plan(AwaitFirstFiles(request, connection.NewWaiter().Outspoken()), {.schema = schema});
  StoreSchema(client, plan.job.schema);
  const auto create = [&] {
    LiveModel::Create(client, plan.job, plan.survey.prior_scores, 0, request.training.init);
  };
  if (!client.Initialize(create, kModelGroup) && request.training.init != nullptr) {
    Log(LogLevel::kWarning, "the cluster has its model already, so the weights of {} are not used",
        request.training.init->path());
  }
  return plan.job;
}

}  // namespace

Outcome Follow(LocalClusterOptions options, uint32_t trainers, const FollowingRequest& request,
               const PlanTraining& make_plan) {
  if (!options.address.empty() && !FixedServersOf(options.address).empty())
    Fail("--follow needs a cluster with a store, and not fixed servers");
  options.dataset = kDatasetName;
  AllowManyConnections();
  LocalCluster cluster(OwnExecutable(), options);
  Outcome outcome{};
  cluster.Run([&] {
    const Client client =
        ClientCore::Connect({.store = cluster.address(), .role = roles::kLauncher},
                            {.timeout = std::nullopt, .check_interrupt = cluster.supervise()});
    cluster.AnnounceDashboard();
    cluster.WarnIfUnprotected();
    TrainingJob job = StartJob(client, request, make_plan);
    job.followed = request.files;
    job.followed->patterns = request.training.files;
    job.followed->pacing = request.training.pacing;
    const Dataset stream = OpenJobStream(client, job);
    Say(fmt::format("following {} (batch size {}) with {} in {}\n",
                    ListSome(request.training.files), job.recipe.batch_size,
                    Counted(trainers, "trainer"), cluster.address()));

    RunningLoss loss(job.loss_scale());
    Program trainer = {.arguments = CommandLine(OwnExecutable(), "trainer")};
    trainer.input = EncodeJob(job);
    trainer.on_line = [&](std::string_view line) {
      uint64_t rows = 0;
      double sum = 0;
      std::istringstream(std::string(line)) >> rows >> sum;
      loss.Add(rows, sum);
    };
    const auto save = [&] { SaveTrained(client, {}, request.training.out); };
    try {
      cluster.StartTrainers(trainer, trainers, LocalCluster::Restart::kOnlyIfKilled);
      for (; cluster.has_trainers(); loss.ShowIfDue()) cluster.PollWhileTraining(Seconds(1));
    } catch (const Interrupted&) {
      cluster.SaveAfterSignal([&] {
        save();
        Say(fmt::format("wrote {}\n", request.training.out));
      });
      throw;
    }
    outcome = loss.outcome();
    cluster.Finish(save);
  });
  return outcome;
}

}  // namespace gradwell
