#include "monitor/master_metrics.h"

#include <algorithm>

#include "base/clock.h"

namespace gradwell {
namespace {

void MeasureShards(const Roster& roster, const Settings& settings, Metrics& metrics) {
  const ShardCounts shards = roster.CountShards();

  metrics.Gauge("servers_desired", "As set by --servers or `gradwell scale`.")
      .Add(settings.servers);
  metrics.Gauge("servers_up", "Of those.").Add(roster.CountServers());
  metrics.Gauge("missing_copies", "Copies of shards that should be in sync, and are not.")
      .Add(shards.missing_copies);
  metrics.Gauge("lost_shards", "Shards that have no copy.").Add(shards.lost);
  metrics.Gauge("moving_shards", "Shards that are being copied or handed over.").Add(shards.moving);
  metrics.Gauge("generation", "Rises each time that the cluster goes back to a checkpoint.")
      .Add(Number(roster.checkpoints.generation));
}

void MeasureCheckpoints(const CheckpointRecord& record, const CheckpointSettings& settings,
                        Metrics& metrics) {
  if (settings.directory.empty()) return;
  metrics.Gauge("checkpoint_interval_seconds", "As set by --checkpoint-every.")
      .Add(settings.every_seconds);
  metrics.Gauge("checkpoint_failing", "Whether the last attempt failed.")
      .Add(!record.error.empty());
  if (record.latest.empty()) return;
  metrics.Gauge("checkpoint_age_seconds", "Since the latest checkpoint began.")
      .Add(std::max(SecondsSince1970() - static_cast<double>(record.latest_time), 0.0));
  metrics.Gauge("checkpoint_duration_seconds", "What writing it took.").Add(record.latest_seconds);
}

void MeasureTraining(const Activity& activity, Metrics& metrics) {
  using State = Activity::Trainer::State;
  metrics.Counter("trained_rows", "Of the batches that the shards have applied.")
      .Add(activity.rows);
  metrics.Gauge("trainers", "By their state.");
  for (const State state :
       {State::kTraining, State::kIdle, State::kSlow, State::kStalled, State::kSilent}) {
    const auto is_in_it = [state](const Activity::Trainer& each) { return each.state == state; };
    metrics.Add(std::count_if(activity.trainers.begin(), activity.trainers.end(), is_in_it),
                {{"state", NameOf(state)}});
  }
  metrics.Gauge("tasks", "Of all passes, by their state. Under ssp and sync they are rounds.");
  for (const Activity::Dataset& each : activity.datasets) {
    for (const auto& [state, count] : {std::pair("waiting", each.waiting),
                                       {"in_progress", each.in_progress},
                                       {"done", each.done},
                                       {"given_up", each.given_up}})
      metrics.Add(count, {{"dataset", each.name}, {"state", state}});
  }
  metrics.Gauge("logged_value", "The latest mean of what trainers log.");
  for (const Activity::Value& each : activity.values)
    metrics.Add(each.value, {{"name", each.name}});
  metrics.Gauge("table_rows", "In one copy.");
  for (const Activity::Table& each : activity.tables)
    metrics.Add(each.rows, {{"table", each.name}});
  metrics.Gauge("table_bytes", "Of one copy's values and optimizer state.");
  for (const Activity::Table& each : activity.tables)
    metrics.Add(each.bytes, {{"table", each.name}});
}

void MeasureStreams(const Activity& activity, Metrics& metrics) {
  const auto add = [&](auto Activity::Stream::*figure) {
    for (const Activity::Dataset& each : activity.datasets) {
      if (each.stream) metrics.Add((*each.stream).*figure, {{"dataset", each.name}});
    }
  };
  metrics.Gauge("stream_lag_seconds", "The age of the oldest data that is not trained.");
  add(&Activity::Stream::lag_seconds);
  metrics.Gauge("stream_lag_rows", "That have arrived, and are not trained.");
  add(&Activity::Stream::lag_rows);
  metrics.Gauge("stream_waiting_files", "That have arrived, and whose rows are not counted yet.");
  add(&Activity::Stream::waiting_files);
  metrics.Counter("stream_set_aside", "Rows and files that are left out.");
  add(&Activity::Stream::set_aside);
}

}  // namespace

void MeasureCluster(const Roster& roster, const Activity& activity, Metrics& metrics) {
  if (!roster.settings) return;
  metrics
      .Gauge("healthy",
             "Whether all servers are up, and all shards in place and in reach with all copies.")
      .Add(roster.Problems().empty() && activity.unreachable_shards == 0);
  MeasureShards(roster, *roster.settings, metrics);
  MeasureCheckpoints(roster.checkpoints, roster.settings->checkpoints, metrics);
  MeasureTraining(activity, metrics);
  MeasureStreams(activity, metrics);
}

}  // namespace gradwell
