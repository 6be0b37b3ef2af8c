#include "monitor/monitor.h"

#include <cmath>

#include "base/json_library.h"
#include "monitor/master_metrics.h"

namespace gradwell {
namespace {

Json DescribeSeries(const Series& series, Monitor::Span span) {
  Json json = Json::array();
  for (const auto& [time, value] :
       span == Monitor::Span::kRecent ? series.Recent() : series.Whole())
    json.push_back({std::round(time * 10) / 10, value});
  return json;
}

Json DescribeEach(const std::map<std::string, Series>& all, Monitor::Span span) {
  Json json = Json::array();
  for (const auto& [name, series] : all)
    json.push_back({{"name", name}, {"points", DescribeSeries(series, span)}});
  return json;
}

}  // namespace

Monitor::Term::Term(Monitor& monitor, Chronicle chronicle) : monitor_(&monitor) {
  const std::lock_guard lock(monitor.mutex_);
  monitor.seen_.emplace(Seen{std::move(chronicle)});
}

Monitor::Term::~Term() {
  const std::lock_guard lock(monitor_->mutex_);
  monitor_->seen_.reset();
}

void Monitor::Term::See(const Observation& observation,
                        const std::optional<Reading>& reading) const {
  const std::lock_guard lock(monitor_->mutex_);
  Seen& seen = monitor_->seen_.value();
  seen.chronicle.See(observation);
  if (!reading) return;
  seen.chronicle.See(reading->datasets, observation.time);
  seen.gauges.Read(observation, *reading);
}

std::optional<std::string> Monitor::Term::TakeNews() {
  const std::lock_guard lock(monitor_->mutex_);
  const Timeline& timeline = monitor_->seen_.value().chronicle.timeline();
  if (std::exchange(stored_version_, timeline.version()) == timeline.version()) return std::nullopt;
  return Dump(timeline.Describe());
}

Json Monitor::DescribeActivity() const {
  const std::lock_guard lock(mutex_);
  if (!seen_ || seen_->gauges.activity().time == 0) return {};
  Json json = Describe(seen_->gauges.activity());
  json["timeline"] = seen_->chronicle.timeline().Describe();
  return json;
}

Json Monitor::DescribeHistory(Span span) const {
  const std::lock_guard lock(mutex_);
  if (!seen_) return {};
  const History& history = seen_->gauges.history();
  return {{"rows_per_second", DescribeSeries(history.rows_per_second, span)},
          {"values", DescribeEach(history.values, span)},
          {"table_rows", DescribeEach(history.table_rows, span)}};
}

void Monitor::Measure(const Roster& roster, Metrics& metrics) const {
  const std::lock_guard lock(mutex_);
  metrics
      .Gauge("master_active", "Whether this master leads. Only then has it the cluster's metrics.")
      .Add(seen_.has_value());
  if (seen_) MeasureCluster(roster, seen_->gauges.activity(), metrics);
}

}  // namespace gradwell
