#include "monitor/activity.h"

#include "base/json_library.h"

namespace gradwell {
namespace {

Json OrNull(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

Json Describe(const Activity::Value& value) {
  return {{"name", value.name}, {"value", value.value}, {"time", value.time}};
}

Json Describe(const Activity::Spill& spill) {
  return {{"cache_bytes", spill.cache_bytes},
          {"disk_bytes", spill.disk_bytes},
          {"hit_rate", OrNull(spill.hit_rate)},
          {"read_seconds", OrNull(spill.read_seconds)}};
}

Json Describe(const Activity::Server& server) {
  return {{"address", server.address},
          {"load", server.load},
          {"requests_per_second", server.requests_per_second},
          {"bytes_per_second", server.bytes_per_second},
          {"latency_seconds", OrNull(server.latency_seconds)},
          {"memory_bytes", server.memory_bytes},
          {"memory_limit_bytes", server.memory_limit_bytes},
          {"spill", server.spill ? Describe(*server.spill) : Json()}};
}

Json Describe(const Activity::Replica& replica) {
  return {{"address", replica.address},
          {"part", replica.part},
          {"parts", replica.parts},
          {"lag_seconds", OrNull(replica.lag_seconds)},
          {"requests_per_second", replica.requests_per_second},
          {"rows_per_second", replica.rows_per_second},
          {"latency_seconds", OrNull(replica.latency_seconds)},
          {"memory_bytes", replica.memory_bytes},
          {"memory_limit_bytes", replica.memory_limit_bytes}};
}

Json Describe(const Activity::Trainer& trainer) {
  return {{"host", trainer.name.host},      {"pid", trainer.name.pid},
          {"state", NameOf(trainer.state)}, {"rows_per_second", trainer.rows_per_second},
          {"rows", trainer.rows},           {"holds", trainer.holds}};
}

Json Describe(const Activity::Stream& stream) {
  return {{"lag_seconds", stream.lag_seconds},
          {"lag_rows", stream.lag_rows},
          {"waiting_files", stream.waiting_files},
          {"set_aside", stream.set_aside},
          {"last_set_aside", stream.last_set_aside}};
}

Json Describe(const Activity::Dataset& dataset) {
  return {{"name", dataset.name},
          {"done", dataset.done},
          {"in_progress", dataset.in_progress},
          {"waiting", dataset.waiting},
          {"given_up", dataset.given_up},
          {"seconds_left", OrNull(dataset.seconds_left)},
          {"stream", dataset.stream ? Describe(*dataset.stream) : Json()}};
}

Json Describe(const Activity::Table& table) {
  return {{"name", table.name},
          {"dim", table.dim},
          {"rows", table.rows},
          {"bytes", table.bytes},
          {"rows_per_second", table.rows_per_second}};
}

Json Describe(const Activity::Checkpoint& checkpoint) {
  return {{"path", checkpoint.path},
          {"time", checkpoint.time},
          {"bytes", checkpoint.bytes},
          {"seconds", checkpoint.seconds}};
}

template <class Item>
Json DescribeAll(const std::vector<Item>& items) {
  Json json = Json::array();
  for (const Item& item : items) json.push_back(Describe(item));
  return json;
}

}  // namespace

const char* NameOf(Activity::Trainer::State state) {
  using State = Activity::Trainer::State;
  switch (state) {
    case State::kTraining: return "training";
    case State::kIdle: return "idle";
    case State::kSlow: return "slow";
    case State::kStalled: return "stalled";
    default: return "silent";
  }
}

Json Describe(const Activity& activity) {
  return {{"time", activity.time},
          {"warnings", activity.warnings},
          {"unreachable_shards", activity.unreachable_shards},
          {"rows_per_second", activity.rows_per_second},
          {"rows", activity.rows},
          {"values", DescribeAll(activity.values)},
          {"servers", DescribeAll(activity.servers)},
          {"replicas", DescribeAll(activity.replicas)},
          {"trainers", DescribeAll(activity.trainers)},
          {"datasets", DescribeAll(activity.datasets)},
          {"tables", DescribeAll(activity.tables)},
          {"tensors", {{"count", activity.tensors}, {"bytes", activity.tensor_bytes}}},
          {"checkpoints", DescribeAll(activity.checkpoints)}};
}

}  // namespace gradwell
