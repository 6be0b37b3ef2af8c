#include "cli/status_text.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/fail.h"
#include "base/wording.h"
#include "cli/describe.h"
#include "monitor/dashboard_link.h"
#include "monitor/descriptions.h"
#include "monitor/verdict.h"

namespace gradwell {
namespace {

constexpr size_t kMostEvents = 8;

std::string TimeText(const Json& seconds) { return DurationText(Seconds(seconds.get<double>())); }
std::string RateText(const Json& rate) { return WithCommas(std::llround(rate.get<double>())); }

// C0, DEL and C1, with which a name could move a terminal's cursor.
std::string WithoutControls(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool is_c1 =
        byte == 0xc2 && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xa0;
    i += is_c1 ? 1 : 0;
    plain += byte < 0x20 || byte == 0x7f || is_c1 ? '?' : text[i];
  }
  return plain;
}

class Page {
 public:
  Page(const ClusterStatus& status, const MastersWord& word)
      : status_(&status), activity_(&word.activity) {
    const Verdict verdict = Judge(status, word);
    Add("health", verdict.headline);
    for (const std::string& reason : verdict.reasons) Add("", "- " + reason);
    AddTraining();
    AddDaemons();
    AddTrainers();
    AddParameters();
    if (HasCheckpoints(status)) AddCheckpoints();
    if (status.has_only_one_copy()) {
      Add("copies",
          "one of each shard, and no checkpoint directory, so a server's death loses the model");
    }
    if (status.database) AddDatabase(*status.database);
    AddTimeline();
  }

  const std::string& text() const { return text_; }

 private:
  void Add(std::string_view title, std::string_view text) {
    text_ += fmt::format("{:<10} {}\n", title, WithoutControls(text));
  }

  const Json& ListOf(const char* name) const {
    static const Json none = Json::array();
    return activity_->contains(name) ? activity_->at(name) : none;
  }

  // The item of a list that has all these fields. Null if there is none.
  const Json* Find(const char* list, const Json& fields) const {
    const auto items = fields.items();
    for (const Json& item : ListOf(list)) {
      if (std::all_of(items.begin(), items.end(),
                      [&](const auto& field) { return item.at(field.key()) == field.value(); }))
        return &item;
    }
    return nullptr;
  }

  static std::string Where(const Member& member) {
    return fmt::format("{}, {}", member.address, member.Describe());
  }

  static std::string LagText(const Json& stream) {
    const uint64_t rows = stream.at("lag_rows");
    const uint64_t files = stream.at("waiting_files");
    const Seconds lag(stream.at("lag_seconds").get<double>());
    if (rows == 0 && files == 0 && lag == Seconds(0)) return "up to date";
    return fmt::format("{} behind, with {}{} to train", DurationText(lag), Counted(rows, "row"),
                       files == 0 ? "" : " and " + Counted(files, "file"));
  }

  void AddTraining() {
    for (const auto& [name, queue] : status_->datasets) {
      const Json* dataset = Find("datasets", {{"name", name}});
      const bool has_estimate =
          dataset != nullptr && !queue.finished() && !dataset->at("seconds_left").is_null();
      const Json stream = dataset != nullptr ? dataset->at("stream") : Json();
      std::string text = DescribeQueue(name, queue);
      if (has_estimate) text += "; " + TimeText(dataset->at("seconds_left")) + " left";
      if (!stream.is_null() && !queue.finished()) text += "; " + LagText(stream);
      Add("dataset", text);
      for (const Json& account : stream.is_null() ? Json::array() : stream.at("last_set_aside"))
        Add("", "set aside: " + account.get<std::string>());
      for (const QueueRecord::GivenUp& each : queue.Missing()) Add("", "given up: " + each.account);
    }
    if (status_->folded_datasets != 0)
      Add("", fmt::format("{} ended earlier", WithCommas(status_->folded_datasets)));
    if (activity_->is_null()) return;
    if (activity_->at("rows") != 0)
      Add("speed", RateText(activity_->at("rows_per_second")) + " rows/s");
    const char* title = "values";
    for (const Json& value : ListOf("values")) {
      const Json& number = value.at("value");
      Add(std::exchange(title, ""),
          fmt::format(
              "{} {}", value.at("name").get<std::string>(),
              number.is_null() ? "is not finite" : fmt::format("{:.5g}", number.get<double>())));
    }
  }

  void AddDaemons() {
    Add("master", status_->master ? Where(*status_->master) : "none");
    if (status_->master) Add("dashboard", DashboardLink(*status_->master, STDOUT_FILENO));
    for (const Member& standby : status_->standbys) Add("standby", Where(standby));
    for (const auto& [index, member, shards, heads] : status_->servers) {
      Add(fmt::format("server {}", index),
          fmt::format("{}, {}, the head of {}", Where(member), Counted(shards, "shard"), heads));
      const Json* server = Find("servers", {{"address", member.address}});
      if (server == nullptr) continue;
      Add("", fmt::format("{:.0f}% busy, {} requests/s, {}/s, {} of {} in use",
                          100 * server->at("load").get<double>(),
                          RateText(server->at("requests_per_second")),
                          SizeText(server->at("bytes_per_second")),
                          SizeText(server->at("memory_bytes")),
                          SizeText(server->at("memory_limit_bytes"))));
      const Json spill = server->value("spill", Json());
      if (spill.is_null()) continue;
      const Json& hits = spill.at("hit_rate");
      Add("", SizeText(spill.at("disk_bytes")) + " on disk" +
                  (hits.is_null() ? ""
                                  : fmt::format(", {:.0f}% of rows found in memory",
                                                100 * hits.get<double>())));
    }
    for (const Member& spare : status_->spares) Add("spare", Where(spare));
    for (const Member& replica : status_->replicas) AddReplica(replica);
    for (const Member& agent : status_->agents) {
      Add("agent", fmt::format("{}, {}, {}", agent.http, agent.Describe(),
                               Counted(agent.machine.cores, "core")));
    }
  }

  void AddReplica(const Member& member) {
    Add("replica", Where(member));
    const Json* replica = Find("replicas", {{"address", member.address}});
    if (replica == nullptr) return;
    const Json& lag = replica->at("lag_seconds");
    Add("", fmt::format("part {}/{}, {}, {} requests/s, {} of {} in use",
                        replica->at("part").get<uint32_t>(), replica->at("parts").get<uint32_t>(),
                        lag.is_null() ? "loading" : TimeText(lag) + " behind",
                        RateText(replica->at("requests_per_second")),
                        SizeText(replica->at("memory_bytes")),
                        SizeText(replica->at("memory_limit_bytes"))));
  }

  void AddTrainers() {
    for (const Json& trainer : ListOf("trainers")) {
      Add("trainer", fmt::format("{}, {}, {} rows/s",
                                 ProcessName{trainer.at("host"), trainer.at("pid")}.Describe(),
                                 trainer.at("state").get<std::string>(),
                                 RateText(trainer.at("rows_per_second"))));
    }
    for (const Member& member : status_->trainers) {
      if (Find("trainers", {{"pid", member.pid}, {"host", member.host}}) == nullptr)
        Add("trainer", member.Describe());
    }
    for (const auto& [work, winner] : status_->elections)
      Add("elected", fmt::format("{} {}, and others wait for that", winner.Describe(), work));
  }

  void AddParameters() {
    for (const Json& table : ListOf("tables")) {
      Add("table", fmt::format("{}: {} of dim {}, {}, {} new rows/s",
                               Quoted(table.at("name").get<std::string>()),
                               Counted(table.at("rows"), "row"), table.at("dim").get<uint64_t>(),
                               SizeText(table.at("bytes")), RateText(table.at("rows_per_second"))));
    }
    if (activity_->is_null()) return;
    const Json& tensors = activity_->at("tensors");
    if (tensors.at("count") != 0) {
      Add("tensors",
          fmt::format("{}, {}", WithCommas(tensors.at("count")), SizeText(tensors.at("bytes"))));
    }
  }

  void AddCheckpoints() {
    const CheckpointRecord& record = status_->checkpoints;
    const Seconds age(SecondsSince1970() - static_cast<double>(record.latest_time));
    Add("checkpoint", record.latest.empty()
                          ? "none yet"
                          : fmt::format("{}, from {} ago", record.latest, DurationText(age)));
    if (record.writing)
      Add("", "writing another: " + Counted(record.shards_written, "shard") + " so far");
    if (!record.origin.empty()) Add("", "the cluster was restored from " + record.origin);
  }

  void AddDatabase(const DatabaseSize& database) {
    const std::string quota =
        database.quota_bytes > 0 ? " of " + SizeText(database.quota_bytes) : "";
    Add("etcd", fmt::format("{}{} in use", SizeText(database.bytes), quota));
  }

  void AddTimeline() {
    const Json& events = ListOf("timeline");
    for (size_t i = 0; i < std::min(events.size(), kMostEvents); ++i) {
      const Json& event = events.at(i);
      const std::string outcome = event.at("outcome");
      std::string text = fmt::format("{:%T} {}", LocalTime(event.at("time").get<double>()),
                                     event.at("text").get<std::string>());
      if (event.at("seconds").is_null()) {
        text += "; not over yet";
      } else if (!outcome.empty()) {
        text += fmt::format("; after {}, {}", TimeText(event.at("seconds")), outcome);
      }
      Add(i == 0 ? "timeline" : "", text);
    }
  }

  const ClusterStatus* status_;
  const Json* activity_;
  std::string text_;
};

}  // namespace

std::string StatusText(const ClusterStatus& status, const MastersWord& word) {
  return Page(status, word).text();
}

}  // namespace gradwell
