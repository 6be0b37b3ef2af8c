#include "records/records.h"

#include <algorithm>
#include <climits>

#include "base/environment.h"
#include "base/fail.h"
#include "base/json_library.h"
#include "base/random.h"
#include "base/system.h"

namespace gradwell {

using Json = nlohmann::json;

// These member names are keys in the store: keep them. A missing one takes its default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AgentIdentity, id, pid, address, http, machine)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Machine, id, cores, memory_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CheckpointSettings, directory, every_seconds, keep,
                                                owner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Settings, servers, shards, replicas, lease_seconds,
                                                checkpoints, failover_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CheckpointRecord, latest, latest_time, latest_bytes,
                                                latest_seconds, writing, shards_written, error,
                                                succeeded, failed, generation, origin, prepared,
                                                start, restore_asked, restore_error, hopeless,
                                                tenure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RestoreRecord, restores, suffix, written_at, complete_to, stale,
                                   writes_lost, needed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelNotes, metadata, omitted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProcessName, host, pid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(QueueRecord::GivenUp, ordinal, account)

void to_json(Json& json, const Member& member) {
  json = {{"role", member.role},
          {"address", member.address},
          {"host", member.host},
          {"pid", member.pid},
          {"launch", member.launch},
          {"id", member.id},
          {"incarnation", member.incarnation},
          {"reactors", member.reactors}};
  if (!member.http.empty()) json.update({{"http", member.http}, {"signature", member.signature}});
  if (member.agent) json["agent"] = *member.agent;
  if (member.role == roles::kAgent) json["machine"] = member.machine;
}

void from_json(const Json& json, Member& member) {
  const auto read = [&](const char* name, auto& field) { field = json.value(name, field); };
  read("role", member.role);
  read("address", member.address);
  read("host", member.host);
  read("pid", member.pid);
  read("launch", member.launch);
  read("id", member.id);
  read("incarnation", member.incarnation);
  read("reactors", member.reactors);
  read("http", member.http);
  read("signature", member.signature);
  if (json.contains("agent")) read("agent", member.agent.emplace());
  read("machine", member.machine);
}

void to_json(Json& json, const DatasetRecord& record) {
  json = {{"id", record.id}, {"tasks", record.tasks}, {"passes", record.passes}};
  if (!record.pacing.has_rounds()) return;
  json.update({{"consistency", ConsistencyName(record.pacing.consistency)},
               {"round_size", record.pacing.round_size},
               {"staleness", record.pacing.staleness},
               {"batches", record.batches}});
}

void from_json(const Json& json, DatasetRecord& record) {
  const Pacing pacing = Pacing::Of(ConsistencyNamed(json.value("consistency", "async")),
                                   json.value("round_size", 0U), json.value("staleness", 0U));
  record = {json.value("id", DatasetId{}), json.at("tasks"), json.at("passes"), pacing,
            json.value("batches", uint64_t{0})};
  if (!record.IsValid()) Fail("it has no tasks, or too many");
}

void to_json(Json& json, const QueueRecord& record) {
  std::string settled;
  for (const bool is_settled : record.settled) settled += is_settled ? '1' : '0';
  json = record.Dataset();
  json.update({{"floor", record.floor},
               {"settled", settled},
               {"given_up", record.given_up},
               {"awaits_checkpoint", record.awaits_checkpoint},
               {"waiting_for", record.waiting_for}});
}

void from_json(const Json& json, QueueRecord& record) {
  record = QueueRecord::Unstarted(json.get<DatasetRecord>());
  json.at("floor").get_to(record.floor);
  for (const char c : json.at("settled").get<std::string>()) record.settled.push_back(c == '1');
  json.at("given_up").get_to(record.given_up);
  record.awaits_checkpoint = json.value("awaits_checkpoint", false);
  json.value("waiting_for", Json::array()).get_to(record.waiting_for);
}

template <class Record>
std::string Encode(const Record& record) {
  return Json(record).dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Record>
Record Decode(const Entry& entry) {
  try {
    return Json::parse(entry.value).get<Record>();
  } catch (const std::exception& error) {
    Fail<Error>("the store's key {} was not written by this release of Gradwell: {}",
                Quoted(entry.key), error.what());
  }
}

template std::string Encode(const Member&);
template std::string Encode(const Settings&);
template std::string Encode(const CheckpointRecord&);
template std::string Encode(const RestoreRecord&);
template std::string Encode(const ModelNotes&);
template std::string Encode(const DatasetRecord&);
template std::string Encode(const QueueRecord&);
template Member Decode(const Entry&);
template Settings Decode(const Entry&);
template CheckpointRecord Decode(const Entry&);
template RestoreRecord Decode(const Entry&);
template ModelNotes Decode(const Entry&);
template DatasetRecord Decode(const Entry&);
template QueueRecord Decode(const Entry&);

Member Member::Self(std::string role, std::string address) {
  // In a container, the host name does not say which processes would fail together.
  const std::string host = Variable("GRADWELL_HOST");
  return {.role = std::move(role),
          .address = std::move(address),
          .host = host.empty() ? HostName() : host,
          .pid = ProcessId(),
          .launch = Variable(kLaunchVariable),
          .id = UniqueNumber()};
}

std::string ProcessName::Describe() const { return fmt::format("pid {} on {}", pid, host); }

bool DatasetRecord::IsValid() const {
  if (tasks == 0 || passes == 0 || tasks > INT64_MAX / passes / std::max(pacing.round_size, 1U))
    return false;
  return !pacing.has_rounds() || tasks == grid().rounds_per_pass();
}

QueueRecord QueueRecord::Unstarted(const DatasetRecord& dataset) {
  return {.tasks = dataset.tasks,
          .passes = dataset.passes,
          .id = dataset.id,
          .pacing = dataset.pacing,
          .batches = dataset.batches};
}

uint32_t QueueRecord::pass() const {
  return static_cast<uint32_t>(std::min<uint64_t>(floor / tasks, passes - 1));
}

uint64_t QueueRecord::DoneAmong(uint64_t first, uint64_t end) const {
  const auto counts = [&](uint64_t ordinal) {
    const bool is_settled =
        ordinal < floor || (ordinal - floor < settled.size() && settled[ordinal - floor]);
    return is_settled && first <= ordinal && ordinal < end;
  };
  uint64_t done = std::clamp(floor, first, end) - first;
  for (uint64_t i = 0; i < settled.size(); ++i) done += counts(floor + i) ? 1 : 0;
  for (const GivenUp& task : given_up) done -= counts(task.ordinal) ? 1 : 0;
  return done;
}

std::string QueueRecord::DescribeFailure() const {
  if (given_up.empty()) return {};
  std::string text = given_up.size() == 1 ? "1 task was given up"
                                          : fmt::format("{} tasks were given up", given_up.size());
  if (given_up.size() >= kMaxGivenUp) text += ", and so the rest were not tried";
  text += ':';
  for (const GivenUp& task : given_up) text += "\n  " + task.account;
  return text;
}

}  // namespace gradwell
