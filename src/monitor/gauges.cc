#include "monitor/gauges.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/running_mean.h"
#include "base/wording.h"

namespace gradwell {
namespace {

constexpr double kMemory = 60;  // For the time left, and the growth of tables.
constexpr size_t kMaxCheckpoints = 10;

void Draw(std::map<std::string, Series>& all, const std::string& name, double time, double value) {
  if (all.contains(name) || all.size() < History::kMaxSeries || name == "loss")
    all[name].Add(time, value);
}

Activity::Spill RatesBetween(const wire::Usage::Spill& before, const wire::Usage::Spill& latest) {
  Activity::Spill spill = {latest.cache_bytes(), latest.disk_bytes()};
  const auto hits = static_cast<double>(latest.hits() - before.hits());
  const auto misses = static_cast<double>(latest.misses() - before.misses());
  const auto reads = static_cast<double>(CountOf(latest.reads()) - CountOf(before.reads()));
  if (hits + misses > 0) spill.hit_rate = hits / (hits + misses);
  if (reads > 0) spill.read_seconds = (latest.reads().seconds() - before.reads().seconds()) / reads;
  return spill;
}

Activity::Server RatesBetween(const wire::Usage& before, const wire::Usage& latest,
                              const Node& node) {
  Activity::Server server = {.address = node.address,
                             .memory_bytes = latest.memory_bytes(),
                             .memory_limit_bytes = latest.memory_limit_bytes()};
  if (latest.has_spill()) server.spill = RatesBetween(before.spill(), latest.spill());
  const auto rise = [&](const auto& of) {
    return static_cast<double>(of(latest)) - static_cast<double>(of(before));
  };
  const double reactor_seconds = latest.age_seconds() - before.age_seconds();
  if (reactor_seconds <= 0) return server;
  const double seconds = reactor_seconds / node.reactors;
  const double requests = rise(
      [](const wire::Usage& usage) { return CountOf(usage.pulls()) + CountOf(usage.pushes()); });
  server.load =
      std::clamp((latest.busy_seconds() - before.busy_seconds()) / reactor_seconds, 0.0, 1.0);
  server.requests_per_second = requests / seconds;
  server.bytes_per_second =
      rise([](const wire::Usage& usage) { return usage.received_bytes() + usage.sent_bytes(); }) /
      seconds;
  if (requests > 0) {
    server.latency_seconds = rise([](const wire::Usage& usage) {
                               return usage.pulls().seconds() + usage.pushes().seconds();
                             }) /
                             requests;
  }
  return server;
}

}  // namespace

void Gauges::Read(const Observation& observation, const Reading& reading) {
  activity_ = {.time = observation.time,
               .values = std::move(activity_.values),
               .tables = std::move(activity_.tables),
               .tensors = activity_.tensors,
               .tensor_bytes = activity_.tensor_bytes,
               .checkpoints = std::move(activity_.checkpoints)};
  if (!observation.store_answers)
    activity_.warnings.emplace_back("the store does not answer, so no failure can be repaired");
  ReadServers(observation, reading);
  ReadReplicas(reading);
  ReadValues(reading);
  trainers_.Read(reading, activity_);
  if (activity_.rows > 0) history_.rows_per_second.Add(observation.time, activity_.rows_per_second);
  ReadTables(*observation.roster, reading);
  ReadDatasets(reading);
  ReadCheckpoints(observation.roster->checkpoints);
}

void Gauges::ReadValues(const Reading& reading) {
  std::map<std::string, RunningMean> means;
  for (const auto& [trainer, report] : reading.reports) {
    for (const wire::TrainerReport::Value& value : report.values()) {
      if (value.count() > 0)
        means[value.name().substr(0, wire::kMaxValueNameBytes)].Add(value.mean(), value.count());
    }
  }
  std::vector<Activity::Value>& values = activity_.values;
  for (const auto& each : means) {
    const Activity::Value latest = {each.first, each.second.value(), activity_.time};
    const auto known =
        std::find_if(values.begin(), values.end(),
                     [&](const Activity::Value& value) { return value.name == latest.name; });
    if (known != values.end()) {
      *known = latest;
    } else if (values.size() < wire::kMaxLoggedValues) {
      values.insert(latest.name == "loss" ? values.begin() : values.end(), latest);
    }
    Draw(history_.values, latest.name, latest.time, latest.value);
  }
  for (const Activity::Value& value : values) {
    if (!std::isfinite(value.value)) {
      activity_.warnings.push_back(fmt::format("{} is {}", Quoted(value.name),
                                               std::isnan(value.value) ? "NaN" : "infinite"));
    }
  }
}

void Gauges::ReadServers(const Observation& observation, const Reading& reading) {
  constexpr double kNearlyFull = 0.9;
  std::erase_if(servers_, [&](const auto& each) { return !reading.servers.contains(each.first); });
  if (!observation.roster->placement) return;
  const auto is_silent = [&](const Copy& copy) {
    return observation.PulseOf(copy.server).silence > kLongestSilence;
  };
  for (const Chain& chain : observation.roster->placement->chains) {
    if (!chain.members.empty() &&
        std::all_of(chain.members.begin(), chain.members.end(), is_silent))
      ++activity_.unreachable_shards;
  }
  if (const uint32_t shards = observation.roster->placement->chains_without_room; shards > 0) {
    activity_.warnings.push_back(
        fmt::format("no server has the memory for another copy of {} (add servers or memory)",
                    Counted(shards, "shard")));
  }
  for (const Node& node : observation.roster->placement->nodes) {
    if (const Seconds silence = observation.PulseOf(node.incarnation).silence;
        silence > kLongestSilence) {
      activity_.warnings.push_back(fmt::format("the server at {} has not answered for {}",
                                               node.address, DurationText(silence)));
      continue;
    }
    if (observation.PulseOf(node.incarnation).disk_is_stuck) {
      activity_.warnings.push_back(
          fmt::format("the checkpoint directory does not answer the server at {}", node.address));
    }
    const auto usage = reading.servers.find(node.incarnation);
    if (usage == reading.servers.end()) continue;
    Usages& usages =
        servers_.try_emplace(node.incarnation, Usages{usage->second, usage->second}).first->second;
    if (usage->second.age_seconds() > usages.latest.age_seconds())
      usages.before = std::exchange(usages.latest, usage->second);
    const Activity::Server& server =
        activity_.servers.emplace_back(RatesBetween(usages.before, usages.latest, node));
    if (usages.latest.spill().is_full()) {
      activity_.warnings.push_back("the disk of --spill-dir is full at the server at " +
                                   node.address);
    }
    const auto limit = static_cast<double>(server.memory_limit_bytes);
    const double fixed = static_cast<double>(server.memory_bytes) -
                         static_cast<double>(server.spill ? server.spill->cache_bytes : 0);
    if (limit > 0 && fixed > kNearlyFull * limit) {
      activity_.warnings.push_back(fmt::format("the server at {} has used {} of its {}",
                                               node.address, SizeText(fixed), SizeText(limit)));
    }
  }
}

// Every reactor that a replica follows passes its report on, and the newest counts.
void Gauges::ReadReplicas(const Reading& reading) {
  constexpr Seconds kLongestLag{10};
  std::map<std::pair<std::string, uint64_t>, const wire::ReplicaReport*> newest;
  for (const auto& [server, usage] : reading.servers) {
    for (const wire::ReplicaReport& report : usage.replicas()) {
      const wire::ReplicaReport*& known = newest[{report.address(), report.id()}];
      if (known == nullptr || report.silent_seconds() < known->silent_seconds()) known = &report;
    }
  }
  for (const auto& [name, report] : newest) {
    Activity::Replica& replica = activity_.replicas.emplace_back(
        Activity::Replica{.address = report->address(),
                          .part = report->part(),
                          .parts = report->parts(),
                          .requests_per_second = report->requests_per_second(),
                          .rows_per_second = report->rows_per_second(),
                          .memory_bytes = report->memory_bytes(),
                          .memory_limit_bytes = report->memory_limit_bytes()});
    if (report->has_latency_seconds()) replica.latency_seconds = report->latency_seconds();
    if (!report->has_lag_seconds()) continue;
    const Seconds lag{report->lag_seconds() + report->silent_seconds()};
    replica.lag_seconds = lag.count();
    if (lag > kLongestLag) {
      activity_.warnings.push_back(fmt::format("the serving replica at {} is {} behind",
                                               replica.address, DurationText(lag)));
    }
  }
}

// Heads count the rows. While those change, a shard could be counted twice or not at all.
void Gauges::ReadTables(const Roster& roster, const Reading& reading) {
  constexpr int kReadingsToSettle = 2;
  const bool has_moved = std::exchange(placed_at_, roster.placed_at) != roster.placed_at;
  readings_since_placed_ = has_moved ? 0 : std::min(readings_since_placed_ + 1, kReadingsToSettle);
  if (!roster.placement || readings_since_placed_ < kReadingsToSettle) return;
  wire::Usage sum;
  for (const Node& node : roster.placement->nodes) {
    if (!reading.servers.contains(node.incarnation)) return;
    AddUsage(reading.servers.at(node.incarnation), sum);
  }
  activity_.tensors = sum.tensors();
  activity_.tensor_bytes = sum.tensor_bytes();
  activity_.tables.clear();
  std::sort(sum.mutable_tables()->begin(), sum.mutable_tables()->end(),
            [](const wire::Usage::Table& a, const wire::Usage::Table& b) {
              return std::pair(b.bytes(), a.name()) < std::pair(a.bytes(), b.name());
            });
  for (const wire::Usage::Table& table : sum.tables()) {
    Pace& growth = tables_.try_emplace(table.name(), kMemory).first->second;
    growth.Note(activity_.time, table.rows());
    if (table.clamped() > 0) activity_.warnings.push_back(wire::DescribeClamping(table));
    activity_.tables.push_back({table.name(), table.dim(), table.rows(), table.bytes(),
                                growth.IsRising() ? growth.PerSecond() : 0});
    Draw(history_.table_rows, table.name(), activity_.time, static_cast<double>(table.rows()));
  }
}

void Gauges::ReadDatasets(const Reading& reading) {
  const bool is_moving = std::any_of(activity_.trainers.begin(), activity_.trainers.end(),
                                     [](const Activity::Trainer& trainer) {
                                       return trainer.state != Activity::Trainer::State::kStalled &&
                                              trainer.state != Activity::Trainer::State::kSilent;
                                     });
  std::erase_if(datasets_, [&](const auto& each) {
    return std::ranges::count(reading.datasets, each.first, &QueueReading::name) == 0;
  });
  for (const QueueReading& each : reading.datasets) {
    const auto& [name, record, in_progress, stream] = each;
    const uint64_t total = stream ? stream->end : record.tasks * record.passes;
    Activity::Dataset dataset = {name, record.DoneAmong(0, total), in_progress, 0,
                                 record.Missing().size()};
    const uint64_t left = total - std::min(total, dataset.done + dataset.given_up);
    dataset.in_progress = std::min(left, in_progress);
    dataset.waiting = left - dataset.in_progress;
    Pace& pace = datasets_.try_emplace(name, kMemory).first->second;
    pace.Note(activity_.time, dataset.done);
    if (stream) dataset.stream = ReadStream(each, *stream);
    if (record.finished()) {
      dataset.seconds_left = 0;
    } else if (pace.PerSecond() > 0 && is_moving && !stream) {
      dataset.seconds_left = static_cast<double>(left) / pace.PerSecond();
    }
    activity_.datasets.push_back(std::move(dataset));
  }
}

Activity::Stream Gauges::ReadStream(const QueueReading& dataset, const StreamReading& reading) {
  constexpr Seconds kLongLag{300};
  constexpr Seconds kRecently{600};
  Activity::Stream stream = {.set_aside = dataset.record.set_aside,
                             .last_set_aside = reading.accounts};
  if (dataset.record.finished()) return stream;
  stream.lag_seconds = reading.lag.count();
  stream.lag_rows = reading.lag_rows;
  stream.waiting_files = reading.waiting_files;
  const auto warn = [&](const std::string& text) {
    activity_.warnings.push_back("stream " + Quoted(dataset.name) + text);
  };
  if (!reading.trouble.empty()) warn(": " + reading.trouble);
  if (reading.lag > kLongLag) warn(" is " + DurationText(reading.lag) + " behind");
  if (!reading.accounts.empty() && Seconds(activity_.time - reading.last_set_aside) < kRecently)
    warn(" has set data aside: " + reading.accounts.back());
  return stream;
}

void Gauges::ReadCheckpoints(const CheckpointRecord& record) {
  std::vector<Activity::Checkpoint>& recent = activity_.checkpoints;
  if (record.latest_seconds == 0 || (!recent.empty() && recent.front().path == record.latest))
    return;
  recent.insert(recent.begin(),
                {record.latest, record.latest_time, record.latest_bytes, record.latest_seconds});
  recent.resize(std::min(recent.size(), kMaxCheckpoints));
}

}  // namespace gradwell
