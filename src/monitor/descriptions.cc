#include "monitor/descriptions.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "monitor/verdict.h"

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
               {"tasks", queue.is_stream ? Json() : Json(queue.tasks)},
               {"tasks_done", queue.DoneIn(queue.pass())},
               {"ended", queue.ended()},
               {"stopped", queue.stopped},
               {"stream", queue.is_stream},
               {"set_aside", queue.set_aside},
               {"given_up", Json::array()},
               {"consistency", ConsistencyName(queue.pacing.consistency)},
               {"round", queue.pacing.has_rounds() ? Json(queue.floor) : Json()},
               {"waiting_for", Json::array()}};
  for (const auto& [host, pid] : queue.waiting_for)
    json["waiting_for"].push_back({{"host", host}, {"pid", pid}});
  for (const QueueRecord::GivenUp& each : queue.Missing()) json["given_up"].push_back(each.account);
  return json;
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

Json DatabaseJson(const DatabaseSize& database) {
  return {{"bytes", database.bytes},
          {"quota_bytes", database.quota_bytes > 0 ? Json(database.quota_bytes) : Json()},
          {"full", database.is_full}};
}

// Chains name servers by their place in "holders", since one that is leaving or dead has no index.
Json ShardsJson(const ClusterStatus& status, const Settings& settings) {
  Json holders = Json::array();
  Json chains = Json::array();
  Json joiners = Json::array();
  const Placement none;
  const Placement& placement = status.placement ? *status.placement : none;
  std::map<Incarnation, size_t> places;
  for (const Node& node : placement.nodes) {
    places[node.incarnation] = holders.size();
    holders.push_back(node.address);
  }
  for (const Chain& chain : placement.chains) {
    Json& members = chains.emplace_back(Json::array());
    for (const Copy& copy : chain.members) members.push_back(places.at(copy.server));
    joiners.push_back(chain.joiner ? Json(places.at(chain.joiner->server)) : Json());
  }
  return {{"count", settings.shards},
          {"copies", settings.copies()},
          {"desired_servers", settings.servers},
          {"missing_copies", status.shards.missing_copies},
          {"lost", status.shards.lost},
          {"moving", status.shards.moving},
          {"holders", std::move(holders)},
          {"chains", std::move(chains)},
          {"joiners", std::move(joiners)}};
}

}  // namespace

Json DescribeStatus(const ClusterStatus& status, const MastersWord& word) {
  const Verdict verdict = Judge(status, word);
  std::vector<std::string> problems = status.problems;
  if (!word.activity.is_null() && word.activity.at("unreachable_shards") != 0)
    problems.emplace_back("no copy of some shards answers");
  Json json = {{"healthy", problems.empty()},
               {"problems", problems},
               {"verdict",
                {{"level", NameOf(verdict.level)},
                 {"headline", verdict.headline},
                 {"reasons", verdict.reasons}}},
               {"time", SecondsSince1970()},
               {"master", nullptr}};
  if (status.master) json["master"] = DaemonJson(*status.master);
  for (const char* list :
       {"standbys", "servers", "spares", "replicas", "trainers", "agents", "datasets"})
    json[list] = Json::array();
  for (const Member& standby : status.standbys) json["standbys"].push_back(DaemonJson(standby));
  for (const auto& [index, member, shards, heads] : status.servers) {
    Json& server = json["servers"].emplace_back(Json{{"index", index}});
    server.update(ServerJson(member));
    server.update({{"shards", shards}, {"heads", heads}});
  }
  for (const Member& spare : status.spares) json["spares"].push_back(ServerJson(spare));
  for (const Member& replica : status.replicas) json["replicas"].push_back(DaemonJson(replica));
  for (const Member& agent : status.agents) json["agents"].push_back(DescribeAgent(agent));
  for (const Member& trainer : status.trainers)
    json["trainers"].push_back({{"host", trainer.host}, {"pid", trainer.pid}});
  json["earlier_datasets"] = status.folded_datasets;
  for (const DatasetStatus& dataset : status.datasets)
    json["datasets"].push_back(DatasetJson(dataset));
  json["checkpoints"] = HasCheckpoints(status) ? CheckpointsJson(status) : Json();
  json["shards"] = status.settings ? ShardsJson(status, *status.settings) : Json();
  json["only_one_copy"] = status.has_only_one_copy();
  json["etcd"] = status.database ? DatabaseJson(*status.database) : Json();
  json["elected"] = Json::array();
  for (const auto& [work, winner] : status.elections)
    json["elected"].push_back({{"host", winner.host}, {"pid", winner.pid}, {"work", work}});
  json["activity"] = word.activity;
  return json;
}

Json DescribeAgent(const AgentIdentity& agent) {
  return {{"id", IdText(agent.id)},
          {"pid", agent.pid},
          {"address", agent.address},
          {"http", agent.http}};
}

Json DescribeAgent(const Member& agent) {
  Json json = DescribeAgent(agent.AsAgent());
  json.update({{"host", agent.host},
               {"cores", agent.machine.cores},
               {"memory_bytes", agent.machine.memory_bytes}});
  return json;
}

std::string IdText(uint64_t id) { return fmt::format("{:016x}", id); }

bool HasCheckpoints(const ClusterStatus& status) {
  return !status.checkpoints.latest.empty() ||
         (status.settings && !status.settings->checkpoints.directory.empty());
}

}  // namespace gradwell
