#include "records/records.h"

#include <algorithm>
#include <climits>

#include "base/environment.h"
#include "base/fail.h"
#include "base/json_library.h"
#include "base/random.h"
#include "base/system.h"
#include "gradwell/hash.h"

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
                                                tenure, named, named_path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NameRequest, name, takes_one, last_generation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RestoreRecord, restores, suffix, written_at, complete_to, stale,
                                   writes_lost, needed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelNotes, metadata, omitted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProcessName, host, pid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(QueueRecord::GivenUp, ordinal, account, first, is_all_the_rest,
                                   state, run)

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
  json = {{"id", record.id},
          {"tasks", record.tasks},
          {"passes", record.passes},
          {"serial", record.serial}};
  if (record.is_stream) json["stream"] = true;
  if (!record.pacing.has_rounds()) return;
  json.update({{"consistency", ConsistencyName(record.pacing.consistency)},
               {"round_size", record.pacing.round_size},
               {"staleness", record.pacing.staleness},
               {"batches", record.batches}});
}

void from_json(const Json& json, DatasetRecord& record) {
  const Pacing pacing = Pacing::Of(ConsistencyNamed(json.value("consistency", "async")),
                                   json.value("round_size", 0U), json.value("staleness", 0U));
  record = {json.value("id", DatasetId{}),
            json.at("tasks"),
            json.at("passes"),
            pacing,
            json.value("batches", uint64_t{0}),
            json.value("serial", uint64_t{0}),
            json.value("stream", false)};
  if (!record.IsValid()) Fail("it has no tasks, or too many");
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExtensionRecord, dataset, number, once_scope, revivals, runs)

void to_json(Json& json, const QueueRecord& record) {
  std::string settled;
  for (const bool is_settled : record.settled) settled += is_settled ? '1' : '0';
  json = record.Dataset();
  json.update({{"floor", record.floor},
               {"settled", settled},
               {"given_up", record.given_up},
               {"awaits_checkpoint", record.awaits_checkpoint},
               {"waiting_for", record.waiting_for},
               {"revivals", record.revivals},
               {"stopped", record.stopped},
               {"recoveries", record.recoveries}});
  if (record.is_stream) json["set_aside"] = record.set_aside;
}

void from_json(const Json& json, QueueRecord& record) {
  record = QueueRecord::Unstarted(json.get<DatasetRecord>());
  json.at("floor").get_to(record.floor);
  for (const char c : json.at("settled").get<std::string>()) record.settled.push_back(c == '1');
  json.at("given_up").get_to(record.given_up);
  record.awaits_checkpoint = json.value("awaits_checkpoint", false);
  json.value("waiting_for", Json::array()).get_to(record.waiting_for);
  json.at("revivals").get_to(record.revivals);
  json.at("stopped").get_to(record.stopped);
  json.at("recoveries").get_to(record.recoveries);
  record.set_aside = json.value("set_aside", uint64_t{0});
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
template std::string Encode(const ExtensionRecord&);
template std::string Encode(const NameRequest&);
template std::string Encode(const QueueRecord&);
template Member Decode(const Entry&);
template Settings Decode(const Entry&);
template CheckpointRecord Decode(const Entry&);
template RestoreRecord Decode(const Entry&);
template ModelNotes Decode(const Entry&);
template DatasetRecord Decode(const Entry&);
template ExtensionRecord Decode(const Entry&);
template NameRequest Decode(const Entry&);
template QueueRecord Decode(const Entry&);

RunId RunNamed(std::string_view value) { return RunId{Hash(value)}; }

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
          .batches = dataset.batches,
          .serial = dataset.serial,
          .is_stream = dataset.is_stream};
}

bool QueueRecord::finished() const {
  const auto count = [this](GivenUp::State state) {
    return static_cast<size_t>(std::ranges::count(given_up, state, &GivenUp::state));
  };
  return stopped || count(GivenUp::State::kWaiting) >= kMaxGivenUp ||
         (floor == tasks * passes && count(GivenUp::State::kRevived) == 0);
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
  std::set<uint64_t> lacking;
  for (const GivenUp& each : given_up) {
    if (each.state != GivenUp::State::kTrained && counts(each.ordinal))
      lacking.insert(each.ordinal);
  }
  return done - lacking.size();
}

uint32_t QueueRecord::CountPassesBegun() const {
  return stopped ? static_cast<uint32_t>(std::clamp<uint64_t>(DivideUp(floor, tasks), 1, passes))
                 : passes;
}

std::vector<QueueRecord::GivenUp> QueueRecord::Missing() const {
  std::vector<GivenUp> missing;
  for (const GivenUp& each : given_up) {
    if (each.state == GivenUp::State::kWaiting && !stopped) missing.push_back(each);
  }
  return missing;
}

bool QueueRecord::IsOver() const {
  return ended() && std::ranges::all_of(Missing(), [](auto& each) { return each.first == 0; });
}

std::string QueueRecord::DescribeFailure() const {
  const std::vector<GivenUp> missing = Missing();
  if (missing.empty()) return {};
  const bool has_runs = std::ranges::any_of(missing, &GivenUp::is_all_the_rest);
  std::string text = has_runs ? "some batches were given up"
                     : missing.size() == 1
                         ? "1 batch was given up"
                         : fmt::format("{} batches were given up", missing.size());
  if (missing.size() >= kMaxGivenUp) text += ", and so the rest were not tried";
  if (missing.back().first != 0) text += " (the next run tries again)";
  text += ':';
  for (const GivenUp& each : missing) text += "\n  " + each.account;
  return text;
}

}  // namespace gradwell
