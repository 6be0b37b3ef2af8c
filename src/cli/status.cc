#include "membership/status.h"

#include <nlohmann/json.hpp>

#include <ctime>

#include "agent/descriptions.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/describe.h"
#include "cli/output.h"
#include "client/core.h"
#include "client/verify.h"

namespace gradwell {
namespace {

Json DaemonJson(const Member& member) {
  return {{"address", member.address},
          {"host", member.host},
          {"pid", member.pid},
          {"http", member.http}};
}

Json ServerJson(const Member& server) {
  Json json = DaemonJson(server);
  json["agent"] = server.agent ? DescribeAgent(*server.agent) : Json();
  return json;
}

Json DatasetJson(const DatasetStatus& dataset) {
  const QueueRecord& queue = dataset.queue;
  Json json = {{"name", dataset.name},
               {"pass", queue.pass()},
               {"passes", queue.passes},
               {"tasks", queue.tasks},
               {"tasks_done", queue.DoneIn(queue.pass())},
               {"ended", queue.ended()},
               {"given_up", Json::array()},
               {"consistency", ConsistencyName(queue.pacing.consistency)},
               {"round", queue.pacing.has_rounds() ? Json(queue.floor) : Json()},
               {"waiting_for", Json::array()}};
  for (const auto& [host, pid] : queue.waiting_for)
    json["waiting_for"].push_back({{"host", host}, {"pid", pid}});
  for (const QueueRecord::GivenUp& task : queue.given_up) json["given_up"].push_back(task.account);
  return json;
}

bool HasCheckpoints(const ClusterStatus& status) {
  return !status.checkpoints.latest.empty() ||
         (status.settings && !status.settings->checkpoints.directory.empty());
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json CheckpointsJson(const ClusterStatus& status) {
  const CheckpointRecord& record = status.checkpoints;
  return {{"directory", TextOrNull(status.settings.value_or(Settings()).checkpoints.directory)},
          {"latest", TextOrNull(record.latest)},
          {"latest_time", record.latest.empty() ? Json() : Json(record.latest_time)},
          {"shards_written", record.writing ? Json(record.shards_written) : Json()},
          {"error", TextOrNull(status.restore_error.empty() ? record.error : status.restore_error)},
          {"generation", record.generation},
          {"restored_from", TextOrNull(record.origin)}};
}

std::vector<std::string> DescribeCheckpoints(const ClusterStatus& status) {
  const CheckpointRecord& record = status.checkpoints;
  std::vector<std::string> lines = {record.latest.empty()
                                        ? "none yet"
                                        : fmt::format("{}, from {} s ago", record.latest,
                                                      std::time(nullptr) - record.latest_time)};
  if (record.writing)
    lines.push_back("writing another: " + Counted(record.shards_written, "shard") + " so far");
  if (!record.error.empty()) lines.push_back("the last attempt failed: " + record.error);
  if (!status.restore_error.empty()) lines.push_back(status.restore_error);
  if (!record.origin.empty()) lines.push_back("the cluster was restored from " + record.origin);
  return lines;
}

void PrintJson(const ClusterStatus& status) {
  Json json = {
      {"healthy", status.problems.empty()}, {"problems", status.problems}, {"master", nullptr}};
  if (status.master) json["master"] = DaemonJson(*status.master);
  for (const char* list : {"standbys", "servers", "spares", "trainers", "agents", "datasets"})
    json[list] = Json::array();
  for (const Member& standby : status.standbys) json["standbys"].push_back(DaemonJson(standby));
  for (const auto& [index, member, shards, heads] : status.servers) {
    Json& server = json["servers"].emplace_back(Json{{"index", index}});
    server.update(ServerJson(member));
    server.update({{"shards", shards}, {"heads", heads}});
  }
  for (const Member& spare : status.spares) json["spares"].push_back(ServerJson(spare));
  for (const Member& agent : status.agents) json["agents"].push_back(DescribeAgent(agent));
  for (const Member& trainer : status.trainers)
    json["trainers"].push_back({{"host", trainer.host}, {"pid", trainer.pid}});
  for (const DatasetStatus& dataset : status.datasets)
    json["datasets"].push_back(DatasetJson(dataset));
  json["checkpoints"] = HasCheckpoints(status) ? CheckpointsJson(status) : Json();
  Print("{}\n", Dump(json));
}

void PrintText(const ClusterStatus& status) {
  const auto line = [](std::string_view title, std::string_view text) {
    Print("{:<10} {}\n", title, text);
  };
  const auto where = [](const Member& member) {
    return fmt::format("{}, {}", member.address, member.Describe());
  };
  const std::vector<std::string>& problems = status.problems;
  line("health", problems.empty() ? "healthy" : ListSome(problems));
  line("master", status.master ? where(*status.master) : "none");
  for (const Member& standby : status.standbys) line("standby", where(standby));
  for (const auto& [index, member, shards, heads] : status.servers) {
    line(fmt::format("server {}", index),
         fmt::format("{}, {}, the head of {}", where(member), Counted(shards, "shard"), heads));
  }
  for (const Member& spare : status.spares) line("spare", where(spare));
  for (const Member& trainer : status.trainers) line("trainer", trainer.Describe());
  for (const Member& agent : status.agents) {
    line("agent", fmt::format("{}, {}, {}", agent.http, agent.Describe(),
                              Counted(agent.machine.cores, "core")));
  }
  for (const auto& [name, queue] : status.datasets) {
    line("dataset", DescribeQueue(name, queue));
    if (!queue.given_up.empty()) line("", queue.DescribeFailure());
  }
  if (!HasCheckpoints(status)) return;
  const char* title = "checkpoint";
  for (const std::string& text : DescribeCheckpoints(status)) line(std::exchange(title, ""), text);
}

void Verify(const std::string& address, const ClientOptions& options) {
  const Verification result =
      VerifyCopies(ClientCore::Connect({.store = address, .role = roles::kLauncher}, options));
  std::vector<std::string> shards;
  for (const ShardId shard : result.differing) shards.push_back(std::to_string(Number(shard)));
  if (!shards.empty()) Fail<Error>("the copies of these shards differ: {}", ListSome(shards));
  Say(fmt::format("all {} agree\n", Counted(result.copies, "copy", "copies")));
}

}  // namespace

void StatusCommand(Flags& flags) {
  std::string address;
  Seconds timeout{10};
  bool json = false;
  bool verify = false;
  AddClusterFlag(flags, address);
  flags.Duration(
      "--timeout TIME", Seconds(0.01), [&](Seconds time) { timeout = time; },
      fmt::format("How long to wait for the store (default: {}s)", timeout.count()));
  flags.Switch("--verify", verify,
               "Compare the copies of every shard first, and fail if any differ");
  flags.Switch("--json", json, "Print one JSON object");
  flags.Parse();
  RequireStore(address);

  const std::function<void()> check_interrupt = ThrowIfInterrupted;
  Waiter waiter(timeout, check_interrupt);
  const ClusterStore store = LookInto(address, waiter);
  if (verify) Verify(address, {timeout, true, check_interrupt});
  waiter.Renew();
  const ClusterStatus status = ReadStatus(store.keys(), waiter);
  json ? PrintJson(status) : PrintText(status);
}

}  // namespace gradwell
