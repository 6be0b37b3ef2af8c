#include "monitor/chronicle.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/wording.h"
#include "records/keys.h"

namespace gradwell {
namespace {

constexpr const char* kServer = "server";
constexpr const char* kHandover = "handover";
constexpr const char* kTrainer = "trainer";
constexpr const char* kScale = "scale";

std::string SubjectOf(Incarnation server) { return fmt::format("{:016x}", Number(server)); }

// How many copies the shards lack, if each is to have `wanted` on servers that answer.
uint32_t CountShortfall(const Observation& observation, uint32_t wanted) {
  if (!observation.roster->placement) return 0;
  const auto is_well = [&](const Copy& copy) { return observation.PulseOf(copy.server).is_well(); };
  uint32_t shortfall = 0;
  for (const Chain& chain : observation.roster->placement->chains)
    shortfall += wanted - std::min<uint32_t>(wanted, std::ranges::count_if(chain.members, is_well));
  return shortfall;
}

}  // namespace

Chronicle::Chronicle(Timeline earlier, std::string master, double time)
    : timeline_(std::move(earlier)),
      master_(std::move(master)),
      is_first_master_(timeline_.events().empty()),
      elected_(time) {
  for (const std::string& subject : timeline_.Lasting(kTrainer))
    timeline_.End(kTrainer, subject, time, "the next master hands its work out");
}

void Chronicle::See(const Observation& observation) {
  SeeMaster(observation);
  While(!observation.store_answers,
        {Severity::kWarning, "store", "the store stopped answering", observation.time},
        "it answers again");
  SeeTrainers(observation);
  const bool is_new = observation.roster != roster_ && observation.roster->settings;
  if (is_new) SeeHolders(*observation.roster);
  for (const auto& [server, holder] : holders_) SeeServer(server, holder, observation);
  if (!is_new) return;
  SeeServersGone(observation);
  SeeShards(observation);
  roster_ = observation.roster;
}

// Only the servers know when the master before was last alive.
void Chronicle::SeeMaster(const Observation& observation) {
  if (!elected_) return;
  std::optional<Seconds> masterless;
  for (const auto& [server, pulse] : observation.servers)
    masterless = std::max(masterless, pulse.masterless);
  if (!masterless && Seconds(observation.time - *elected_) < wire::kUsageInterval) return;
  const double end = *std::exchange(elected_, std::nullopt);
  const double gap = masterless.value_or(Seconds(0)).count();
  if (is_first_master_ && gap == 0)
    return timeline_.Add({Severity::kInfo, "start", "the cluster started", end, end});
  timeline_.Add({Severity::kWarning, "master", "the master was lost", end - gap, end,
                 fmt::format("the one at {} took over", master_)});
}

void Chronicle::SeeHolders(const Roster& roster) {
  if (!roster.placement) return;
  for (const Node& node : roster.placement->nodes)
    holders_.try_emplace(node.incarnation, Holder{"the server at " + node.address});
  std::set<Incarnation> staying;
  for (uint32_t index = 0; index < roster.settings.value().servers; ++index) {
    const std::optional<Member>& member = roster.server(index);
    if (!member || !holders_.contains(member->incarnation)) continue;
    holders_.at(member->incarnation).name = fmt::format("server {} ({})", index, member->address);
    if (!roster.seat(keys::LeavingSeat(member->id)).holder) staying.insert(member->incarnation);
  }
  for (const auto& [name, seat] : roster.seats) {
    if (seat.holder && holders_.contains(seat.holder->incarnation)) {
      holders_.at(seat.holder->incarnation).is_leaving =
          !staying.contains(seat.holder->incarnation);
    }
  }
}

void Chronicle::SeeServer(Incarnation server, const Holder& holder,
                          const Observation& observation) {
  const std::string subject = SubjectOf(server);
  const Pulse pulse = observation.PulseOf(server);
  const auto add = [&](Severity severity, const char* kind, const char* what, Seconds ago) {
    timeline_.Add({severity,
                   kind,
                   fmt::format("{} {}", holder.name, what),
                   observation.time - ago.count(),
                   {},
                   {},
                   subject});
  };
  if (holder.is_leaving) return add(Severity::kInfo, kHandover, "is leaving", {});
  timeline_.End(kHandover, subject, observation.time, "it stays after all");
  if (pulse.since_death) return add(Severity::kWarning, kServer, "died", *pulse.since_death);
  if (pulse.silence > kLongestSilence || !observation.roster->HasShards(server)) {
    // A new generation places all shards anew, and need not use every server.
    const bool is_replaced =
        roster_ && roster_->checkpoints.generation != observation.roster->checkpoints.generation;
    if (!is_replaced) add(Severity::kWarning, kServer, "stopped answering", pulse.silence);
  } else if (pulse.masterless) {
    timeline_.End(kServer, subject, observation.time, "it answers again");
  }
}

void Chronicle::SeeServersGone(const Observation& observation) {
  const Roster& roster = *observation.roster;
  std::erase_if(holders_, [&](const auto& each) { return !roster.HasShards(each.first); });
  std::set<std::string> present;
  for (const auto& [server, holder] : holders_) present.insert(SubjectOf(server));
  const bool is_served =
      roster.placement && !roster.IsRestoring() && CountShortfall(observation, 1) == 0;
  for (const char* kind : {kServer, kHandover}) {
    const char* outcome =
        kind == kServer ? "the other copies took over" : "its shards are on the other servers";
    for (const std::string& subject : timeline_.Lasting(kind)) {
      if (!present.contains(subject)) {
        timeline_.End(kind, subject, observation.time,
                      is_served ? outcome : "it is out, and some shards have no copy left");
      }
    }
  }
}

void Chronicle::SeeShards(const Observation& observation) {
  const Roster& roster = *observation.roster;
  const double time = observation.time;
  const Settings& settings = roster.settings.value();
  if (roster_ && roster_->settings.value().servers != settings.servers) {
    timeline_.End(kScale, {}, time, "another number was asked for");
    timeline_.Add(
        {Severity::kInfo, kScale, "scaling to " + Counted(settings.servers, "server"), time});
  }
  if (roster.Problems().empty()) timeline_.End(kScale, {}, time, "all shards are in place");

  // Leases run out while the store is down, which costs no copy.
  const uint32_t missing =
      std::min(roster.CountShards().missing_copies, CountShortfall(observation, settings.copies()));
  most_missing_ = missing == 0 ? 0 : std::max(most_missing_, missing);
  const std::string text = Counted(most_missing_, "copy", "copies") + " of shards went missing";
  While(missing > 0, {Severity::kWarning, "copies", text, time}, "every shard has all its copies");
  timeline_.Reword("copies", text);
  const std::string loss = roster.FinalLoss();
  While(!loss.empty(), {Severity::kCritical, "loss", loss, time}, "a restore has begun");
  const CheckpointRecord& checkpoints = roster.checkpoints;
  const std::string origin = checkpoints.origin.empty() ? "the start" : checkpoints.origin;
  const bool is_start = !has_served_;
  While(roster.IsRestoring(),
        {is_start ? Severity::kInfo : Severity::kCritical, "restore", "going back to a checkpoint",
         time},
        loss.empty() ? "training goes on from " + origin : "it failed");
  has_served_ |= roster.placement && !roster.IsRestoring();
  While(!checkpoints.error.empty(),
        {Severity::kWarning, "checkpoint", "a checkpoint failed: " + checkpoints.error, time},
        "wrote " + checkpoints.latest);
}

void Chronicle::SeeTrainers(const Observation& observation) {
  for (const AbandonedWork& each : observation.abandoned_work) {
    const std::string subject = std::to_string(each.id);
    const std::string work =
        each.has_rounds ? Counted(each.held, "batch", "batches") : Counted(each.held, "task");
    timeline_.Add({Severity::kWarning,
                   kTrainer,
                   fmt::format("a trainer ({}) died with {} of {}", each.trainer.Describe(), work,
                               Quoted(each.dataset)),
                   each.time,
                   {},
                   {},
                   subject});
    if (each.made_good)
      timeline_.End(kTrainer, subject, *each.made_good, "another took its work over");
  }
}

// What the first reading shows happened under an earlier master.
void Chronicle::See(const std::vector<QueueReading>& datasets, double time) {
  std::map<std::string, Milestones> reached;
  for (const auto& [name, record, in_progress, stream] : datasets) {
    reached[name] = {record.given_up.size(), record.ended()};
    if (!datasets_) continue;
    const Milestones& before = (*datasets_)[name];
    for (size_t i = before.given_up; i < record.given_up.size(); ++i) {
      timeline_.Add({Severity::kCritical, "task",
                     fmt::format("{} gave up: {}", Quoted(name), record.given_up[i].account), time,
                     time});
    }
    if (record.ended() && !before.has_ended)
      timeline_.Add({Severity::kInfo, "end", Quoted(name) + " has ended", time, time});
  }
  datasets_ = std::move(reached);
}

void Chronicle::While(bool condition, Incident event, const std::string& outcome) {
  if (condition) return timeline_.Add(std::move(event));
  timeline_.End(event.kind, event.subject, event.start, outcome);
}

}  // namespace gradwell
