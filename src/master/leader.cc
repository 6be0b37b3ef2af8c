#include "master/leader.h"

#include <algorithm>

#include "base/log.h"
#include "master/checkpoint_keeper.h"
#include "master/placement_writer.h"
#include "records/keys.h"

#include <boost/asio/co_spawn.hpp>

namespace gradwell {
namespace {

constexpr Seconds kTickInterval{0.1};

// What the master before has left in the store.
struct Inheritance {
  CheckpointRecord checkpoints;
  std::vector<DatasetStatus> queues;
  Timeline timeline;
  DatasetHistory history;
  wire::Horizon horizon;
  Journals journals;

  static Inheritance Read(Store& store, Waiter& waiter) {
    const std::optional<Entry> checkpoints = store.Get(keys::kCheckpoints, waiter);
    const std::optional<Entry> timeline = store.Get(keys::kTimeline, waiter);
    return {checkpoints ? Decode<CheckpointRecord>(*checkpoints) : CheckpointRecord(),
            ReadQueues(store, waiter),
            timeline ? Timeline::Parse(timeline->value) : Timeline(),
            DatasetHistory::Read(store, waiter),
            ReadHorizon(store, waiter),
            ReadJournals(store, waiter)};
  }
};

// The parts of the active master, and the tasks that keep them going.
class Leader {
 public:
  Leader(LeaderContext& context, Listener& listener, Monitor& monitor, const Inheritance& stored)
      : context_(&context),
        queues_(context.options().queue, stored.checkpoints.generation, stored.queues,
                stored.horizon, stored.journals),
        queue_server_(context, listener, queues_, [this] { return WhyUnfit(); }),
        history_(context, queue_keeper_, stored.history),
        checkpoints_(context, servers_, queue_keeper_, history_, stored.checkpoints),
        term_(monitor,
              Chronicle(stored.timeline, context.membership().self().address, SecondsSince1970())) {
  }
  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;
  ~Leader() { context_->StopWaiting(); }

  void Run(const CheckpointRecord& record, const std::function<void()>& check_in) {
    Loop& loop = context_->loop();
    const auto start = [&](Task<> task) {
      asio::co_spawn(loop.get_executor(), std::move(task), [](const std::exception_ptr& failure) {
        if (failure) std::rethrow_exception(failure);
      });
    };
    start(Tick(check_in));
    start(KeepPlacement());
    start(StoreNews());
    start(Observe());
    const bool has_checkpoints = context_->options().queue.ends_with_checkpoint ||
                                 !record.latest.empty() || !record.prepared;
    // Folding must not overlap a checkpoint or a restore, so their keeper does it if there is one.
    start(has_checkpoints ? checkpoints_.Run() : KeepFolding());
    const std::shared_ptr<void> listening = context_->membership().Listen(
        [&](const Roster& /*roster*/) { loop.Post([this] { context_->NoteChange(); }); });
    loop.Run();
  }

 private:
  std::string WhyUnfit() const {
    if (is_cut_off_) return "it can reach no server";
    return context_->disk().is_stuck() ? "the checkpoint directory does not answer it" : "";
  }

  Task<> Tick(const std::function<void()>& check_in) {
    for (;;) {
      check_in();
      if (context_->store().claim().superseded()) throw Deposed();
      servers_.Tick();
      queue_keeper_.Tick();
      context_->NoteChange();
      co_await Sleep(context_->loop(),
                     std::min(kTickInterval, Seconds(context_->settings().failover_seconds) / 5));
    }
  }

  Task<> KeepFolding() {
    for (uint64_t seen = 0;;) {
      co_await context_->AwaitChange(seen);
      co_await history_.FoldIfDue();
    }
  }

  Task<> KeepPlacement() {
    PlacementWriter writer(context_->store().claim().guard(), context_->options().placer);
    for (uint64_t seen = 0;;) {
      if (const std::optional<StoreRequest> request = writer.request()) {
        co_await Carry(*request, writer);
        // After a read, it decides again at once.
        if (std::holds_alternative<GetKey>(*request)) seen = 0;
      } else {
        co_await context_->AwaitChange(seen);
        if (const std::shared_ptr<const Roster> roster = context_->roster())
          writer.Decide(TakeCensus(*roster, writer.placement()), roster->placed_at, Clock::now());
      }
    }
  }

  Task<> Carry(const StoreRequest& request, PlacementWriter& writer) {
    try {
      StoreReply reply;
      co_await context_->OnStore([&](Waiter& waiter) {
        if (std::holds_alternative<Transaction>(request))
          waiter = waiter.Attempt(PlacementWriter::kLongestWrite);
        reply = Perform(context_->store().reads(), request, waiter);
      });
      writer.OnReply(reply, Clock::now());
      co_return;
    } catch (const StoreWiped&) {
      throw;
    } catch (const Timeout&) {
      co_return writer.StartOver();
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "cannot keep the placement: {}", error.what());
    }
    writer.StartOver();
    co_await Sleep(context_->loop(), Seconds(1));
  }

  Census TakeCensus(const Roster& roster, const Placement& placement) {
    Census census =
        Census::Of(roster, context_->membership().steady(), context_->options().DescribeStart());
    std::vector<Node> watched = placement.nodes;
    watched.insert(watched.end(), census.serving.begin(), census.serving.end());
    servers_.Watch(std::move(watched));
    servers_.Report(census);
    is_cut_off_ = census.IsCutOff();
    return census;
  }

  // Often at first, so that a short run shows its progress. Later seldom, because etcd keeps every
  // version. What is not written is only looked at again by the next master.
  Task<> StoreNews() {
    const Clock::time_point start = Clock::now();
    Clock::time_point last_write = start;
    for (uint64_t seen = 0;;) {
      co_await context_->AwaitChange(seen);
      const Seconds interval = std::clamp(Since(start) / 100, Seconds(0.1), Seconds(2));
      if (!queues_.has_urgent_news() && Since(last_write) < interval) continue;
      last_write = Clock::now();
      co_await queue_keeper_.StoreNews();
      if (const std::optional<std::string> timeline = term_.TakeNews()) {
        co_await context_->Put(keys::kTimeline, *timeline);
      }
    }
  }

  // Shows the monitor what this master sees.
  Task<> Observe() {
    const Membership& membership = context_->membership();
    Clock::time_point next_reading;
    for (uint64_t seen = 0;;) {
      co_await context_->AwaitChange(seen);
      // The roster comes first, so that a server which has left it has its last pulse.
      const std::shared_ptr<const Roster> roster = membership.roster();
      const double time = SecondsSince1970();
      const Observation observation = {time, roster, membership.WhyNotInContact().empty(),
                                       servers_.TakePulses(*roster),
                                       queue_server_.trainers().TakeAbandonedWork(time)};
      std::optional<Reading> reading;
      if (Clock::now() >= next_reading) {
        next_reading = After(Clock::now(), wire::kUsageInterval);
        reading = queue_server_.trainers().TakeReading();
        reading->servers = servers_.TakeUsage();
      }
      term_.See(observation, reading);
    }
  }

  LeaderContext* context_;
  ServerWatch servers_{*context_};
  QueueSet queues_;
  QueueServer queue_server_;
  QueueKeeper queue_keeper_{*context_, queues_, queue_server_};
  HistoryKeeper history_;
  CheckpointKeeper checkpoints_;
  Monitor::Term term_;
  bool is_cut_off_ = false;
};

}  // namespace

void Lead(const LeaderStore& store, const DiskJobs& disk, Listener& listener, MasterOptions options,
          const Settings& settings, Monitor& monitor, const std::function<void()>& check_in) {
  Waiter waiter(std::nullopt, check_in);
  const Inheritance stored = Inheritance::Read(store.reads(), waiter);
  options.queue.ends_with_checkpoint = !settings.checkpoints.directory.empty();
  LeaderContext context(store, disk, std::move(options), settings);
  Leader leader(context, listener, monitor, stored);
  Log(LogLevel::kInfo, "leading {} from {}", store.membership().address(),
      store.membership().self().address);
  leader.Run(stored.checkpoints, check_in);
}

}  // namespace gradwell
