#include "agent/descriptions.h"

#include "base/json_library.h"
#include "monitor/descriptions.h"

namespace gradwell {
namespace {

Json TimeOrNull(double time) { return time == 0 ? Json() : Json(time); }

}  // namespace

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
