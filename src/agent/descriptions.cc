#include "agent/descriptions.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace gradwell {
namespace {

// As text, since many readers of JSON round a number of 64 bits.
std::string IdText(uint64_t id) { return fmt::format("{:016x}", id); }

Json TimeOrNull(double time) { return time == 0 ? Json() : Json(time); }

}  // namespace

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

Json DescribeJob(const Job& job, const std::string& cluster) {
  Json json = {{"id", job.id},
               {"state", NameOf(job.state)},
               {"reason", job.reason},
               {"ending", job.outcome && !job.is_over()},
               {"cluster", cluster},
               {"submitted_at", job.submitted_at},
               {"started_at", TimeOrNull(job.started_at)},
               {"ended_at", TimeOrNull(job.ended_at)}};
  json.update(job.spec.ToJson());
  Json& processes = json["processes"] = Json::array();
  for (const Unit& unit : job.units) {
    processes.push_back({{"role", NameOf(unit.role)},
                         {"index", unit.index},
                         {"host", job.machines.at(unit.machine)},
                         {"agent", IdText(unit.agent)},
                         {"stage", NameOf(unit.stage)}});
  }
  return json;
}

}  // namespace gradwell
