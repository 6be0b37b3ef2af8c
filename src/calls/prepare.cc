#include "calls/prepare.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "calls/find.h"
#include "calls/resume_report.h"
#include "calls/under_way.h"
#include "membership/extensions.h"
#include "records/keys.h"

namespace gradwell {
namespace {

Openings::Id IdOf(const OpenParameter& parameter) {
  return {parameter.target().key, parameter.creator()};
}

// What the catalogue has of one parameter, and what this client's code wants.
struct Settling {
  Settling(const OpenParameter& open, const wire::Description& description)
      : parameter(&open),
        opening(open.connection().openings().Get(IdOf(open))),
        opened(description.opened()),
        in_force(wire::Decode(description.spec())),
        before(wire::AsOpened(in_force, opened)),
        wanted(opening.specs.empty() ? before : opening.specs.back()) {}

  bool changes() const { return wanted != before; }
  // A change to other settings undoes no SetLr().
  const Schedule& rate() const {
    return wanted.rule.lr != before.rule.lr ? wanted.rule.lr : in_force.rule.lr;
  }

  // The rate in force is a scheduler's, which began in a dataset that this client has not seen.
  bool HasOthersSchedule(const ScriptProgress& progress) const {
    const wire::SchedulerPosition& position = opened.position();
    return !opening.specs.empty() && position.step() != 0 && !position.is_overridden() &&
           position.first_dataset() != 0 && !progress.HasLoopedOver(position.first_dataset());
  }

  const OpenParameter* parameter;
  Openings::Opening opening;
  wire::Opened opened;
  Spec in_force;
  Spec before;
  Spec wanted;
};

// A trainer that was held up may come with a batch that others have long since trained.
bool HasFinished(ClusterConnection& connection, Call& call, const TrainedDataset& dataset) {
  const std::vector<Extension> listed =
      ReadExtensions(connection.membership().store(), call.waiter(), std::string(dataset.name));
  return std::ranges::none_of(listed, [&](const Extension& each) {
    return each.queue.id == dataset.id && !each.finished();
  });
}

// A trainer that has just died is listed until its lease ends.
void CheckNoRival(ClusterConnection& connection, const Settling& settling) {
  // Code that has opened it both ways is moving on, and the other trainers will follow.
  if (!connection.has_store() || std::ranges::count(settling.opening.specs, settling.before) != 0)
    return;
  const Membership& membership = connection.membership();
  const Seconds lease(membership.roster()->settings.value().lease_seconds);
  const Clock::time_point start = Clock::now();
  Waiter waiter = connection.NewWaiter();
  for (const uint64_t id : settling.opened.trainers()) {
    while (const std::optional<Entry> entry = membership.store().Get(keys::Member(id), waiter)) {
      const auto rival = Decode<Member>(*entry);
      if (Since(start) > lease + Seconds(1) || rival.Describe() == membership.self().Describe()) {
        Fail(
            "{} is being trained with other settings by a client of {}, and this one would change "
            "{} (give all trainers the same, or close that client first)",
            Quoted(settling.wanted.name), rival.Describe(),
            settling.before.DescribeChangeTo(settling.wanted));
      }
      waiter.Renew();
      waiter.Pause(Seconds(0.1), [&] { return rival.Describe() + " to be gone"; });
    }
  }
}

// The dataset's steps are read second, so that other trainers cannot make it seem to have earlier
// steps when it has none.
void CheckScheduleLasts(Call& call, const Settling& settling, const TrainedDataset& dataset) {
  const std::vector<Schedule::Point>& points = settling.rate().points();
  const Spec& spec = settling.in_force;
  if (points.size() == 1 || points.back().rate != 0) return;
  if (dataset.steps == DatasetRecord::kStreamTasks) {
    Fail("the schedule of {} falls to 0 at step {}, but stream {} has no end (let it end above 0)",
         Quoted(spec.name), points.back().step, Quoted(dataset.name));
  }
  if (dataset.serial <= 1 || settling.rate().per_dataset()) return;
  const uint64_t steps = CountSteps(call, *settling.parameter);
  const uint64_t own =
      call.AskShard(ShardWithSteps(spec, call.plan().shard_count()), wire::COUNT_DATASET_STEPS,
                    {.key = ParameterKey{Number(dataset.id)}});
  if (steps <= own || steps - own + dataset.steps <= points.back().step) return;
  Fail(
      "the schedule of {} falls to 0 at step {}, but it has taken {} steps on earlier data, and "
      "dataset {} would take it to step {} (give the Schedule per_dataset=True, so that it counts "
      "from each dataset's first step, or make it longer)",
      Quoted(spec.name), points.back().step, steps - own, Quoted(dataset.name),
      steps - own + dataset.steps);
}

wire::Configuration ConfigurationOf(const Settling& settling, Generation generation) {
  wire::Configuration configuration;
  if (settling.opening.specs.empty()) return configuration;
  wire::Encode(settling.wanted, *configuration.mutable_spec());
  wire::Encode(settling.rate(), *configuration.mutable_rate());
  configuration.set_after(settling.opened.version());
  configuration.set_version(std::max(settling.opened.version() + (settling.changes() ? 1 : 0),
                                     Number(generation) << kGenerationShift));
  return configuration;
}

// A change that ran out of memory, or whose client died, has reached only some shards. So a client
// that has no settings of its own passes on the catalogue's.
wire::Configuration ConfigurationForOthers(const Settling& settling, Generation generation) {
  if (!settling.opening.specs.empty()) return ConfigurationOf(settling, generation);
  wire::Configuration configuration;
  wire::Encode(settling.before, *configuration.mutable_spec());
  wire::Encode(settling.rate(), *configuration.mutable_rate());
  configuration.set_version(settling.opened.version());
  return configuration;
}

void ReportChanges(const std::vector<Settling>& all) {
  std::map<std::string, std::vector<std::string>> names_by_change;
  for (const Settling& each : all) {
    if (!each.changes()) continue;
    names_by_change[each.before.DescribeChangeTo(each.wanted)].push_back(Quoted(each.wanted.name));
  }
  for (const auto& [change, names] : names_by_change)
    Log(LogLevel::kInfo, "the code changes {} for {}", change, ListSome(names));
}

// Returns false if a rewind has come in between.
bool Configure(ClusterConnection& connection, Call& call, const std::vector<Settling>& all,
               Generation generation, const TrainedDataset* dataset) {
  for (const Settling& each : all) {
    wire::Details& details = call.NewDetails();
    wire::Configuration& configuration = *details.mutable_configuration() =
        ConfigurationOf(each, generation);
    if (configuration.has_spec() && connection.has_store())
      configuration.set_trainer(connection.membership().self().id);
    if (dataset != nullptr) configuration.set_dataset(Number(dataset->id));
    if (dataset != nullptr && each.in_force.rule.kind != RuleKind::kNone)
      details.add_done_keys(Number(done_keys::Trained(dataset->serial)));
    call.plan().Add(
        kCatalogueShard,
        {.action = wire::CONFIGURE, .target = each.parameter->target(), .details = &details});
  }
  if (!call.RunFollowUp() || call.generation() != generation) return false;
  ReportChanges(all);
  for (const Settling& each : all) {
    wire::Details& details = call.NewDetails();
    *details.mutable_configuration() = ConfigurationForOthers(each, generation);
    const bool was_sent = each.opening.has_sent_spec && each.opening.generation == generation;
    if (details.configuration().version() == 0 || (was_sent && !each.changes())) continue;
    AddAtOtherHolders(
        call.plan(),
        {.action = wire::CONFIGURE, .target = each.parameter->target(), .details = &details});
  }
  return call.RunFollowUp();
}

// A scheduler's rate ends with its data. All trainers send this, in case the first has reached only
// some shards, and those ignore a position that they have passed.
bool EndOldSchedules(ClusterConnection& connection, Call& call, const std::vector<Settling>& all,
                     const TrainedDataset& dataset) {
  wire::SchedulerPosition start;
  start.set_first_dataset(dataset.serial);
  for (const Settling& each : all) {
    const wire::SchedulerPosition& position = each.opened.position();
    const bool has_begun = each.opened.has_position() && position.step() == 0 &&
                           position.first_dataset() == dataset.serial;
    if (has_begun || each.HasOthersSchedule(connection.progress()))
      call.SetRate(*each.parameter, each.wanted.rule.lr, start);
  }
  return call.RunFollowUp();
}

// A trainer that replays its program goes on with the schedule that began in any of its datasets.
uint64_t SchedulerStart(ClusterConnection& connection, const OpenParameter& parameter) {
  ScriptProgress& progress = connection.progress();
  if (const std::optional<uint64_t> known = progress.scheduler_start()) return *known;
  uint64_t start = progress.place().last.serial;
  if (start == 0) return 0;
  Call call(connection);
  const ParameterKey key = parameter.target().key;
  for (const auto& [found, description] : Describe(call, {&key, 1})) {
    const wire::Opened& opened = description.opened();
    if (opened.has_position() && progress.HasLoopedOver(opened.position().first_dataset()))
      start = opened.position().first_dataset();
  }
  progress.NoteSchedulerStart(start);
  return start;
}

bool TryToPrepare(ClusterConnection& connection, Call& call,
                  const std::map<ParameterKey, const OpenParameter*>& parameters,
                  const TrainedDataset* dataset) {
  std::vector<ParameterKey> keys;
  keys.reserve(parameters.size());
  for (const auto& [key, parameter] : parameters) keys.push_back(key);
  const Descriptions described = Describe(call, keys);
  const Generation generation = call.generation();
  std::vector<Settling> all;
  for (const auto& [key, parameter] : parameters) {
    const std::string& name = parameter->spec().name;
    if (described.contains(key) && Term{described.at(key).term()} == parameter->creator()) {
      all.emplace_back(*parameter, described.at(key));
    } else if (IsDone(call, done_keys::Dropped(name, parameter->creator()))) {
      FailAsDropped(name);
    }
  }
  if (dataset != nullptr && std::ranges::any_of(all, &Settling::changes) &&
      HasFinished(connection, call, *dataset))
    return true;
  for (const Settling& each : all) {
    if (each.changes()) CheckNoRival(connection, each);
    call.waiter().Renew();
    if (dataset != nullptr) CheckScheduleLasts(call, each, *dataset);
  }
  if (call.generation() != generation || !Configure(connection, call, all, generation, dataset))
    return false;
  if (dataset != nullptr && !EndOldSchedules(connection, call, all, *dataset)) return false;
  for (const Settling& each : all) {
    connection.openings().NotePrepared(
        IdOf(*each.parameter), each.opening, generation,
        dataset != nullptr ? dataset->id : std::optional<DatasetId>());
  }
  return true;
}

}  // namespace

void PrepareToWrite(ClusterConnection& connection, std::span<const OpenParameter* const> parameters,
                    const TrainedDataset* dataset) {
  if (parameters.empty()) return;
  connection.CheckProcess();
  const Generation generation = connection.cluster().routing()->generation;
  const std::optional<DatasetId> id = dataset != nullptr ? dataset->id : std::optional<DatasetId>();
  std::map<ParameterKey, const OpenParameter*> unprepared;
  for (const OpenParameter* parameter : parameters) {
    // One that is still being created has just been given its settings.
    if (&parameter->connection() == &connection && parameter->target().term == Term::kNone &&
        !connection.openings().IsPrepared(IdOf(*parameter), generation, id,
                                          parameter->has_changed_settings())) {
      unprepared[parameter->target().key] = parameter;
    }
  }
  if (unprepared.empty()) return;
  Call call(connection);
  if (dataset != nullptr) call.waiter() = call.waiter().Checking(*dataset->still_working);
  if (connection.progress().TakeFirstWrite()) ReportResume(connection, call);
  for (;;) {
    try {
      if (TryToPrepare(connection, call, unprepared, dataset)) return;
    } catch (const Superseded& error) {
      Log(LogLevel::kDebug, "looking at the settings again: {}", error.what());
    }
  }
}

void PrepareToWrite(ClusterConnection& connection, const Operands& operands,
                    const TrainedDataset* dataset) {
  std::vector<const OpenParameter*> written;
  written.reserve(operands.gradients.size() + operands.assignments.size());
  for (const auto& gradient : operands.gradients) written.push_back(gradient.parameter);
  for (const auto& assignment : operands.assignments) written.push_back(assignment.parameter);
  PrepareToWrite(connection, written, dataset);
}

Schedule RateInForce(const OpenParameter& parameter) {
  const ParameterKey key = parameter.target().key;
  if (parameter.target().term != Term::kNone) return parameter.spec().rule.lr;
  Call call(parameter.connection());
  const Descriptions described = Describe(call, {&key, 1});
  if (!described.contains(key) || Term{described.at(key).term()} != parameter.creator())
    FailAsDropped(parameter.spec().name);
  const Settling settling(parameter, described.at(key));
  const bool starts_afresh = settling.HasOthersSchedule(parameter.connection().progress()) &&
                             !IsDatasetUnderWay(parameter.connection(), call);
  return starts_afresh ? settling.wanted.rule.lr : settling.rate();
}

void RunUpdate(ClusterConnection& connection, const Operands& operands) {
  PrepareToWrite(connection, operands);
  Call call(connection);
  call.Add(operands);
  call.Run();
}

void SetRates(ClusterConnection& connection, const Rates& rates,
              std::optional<uint64_t> scheduler_step) {
  std::vector<const OpenParameter*> parameters;
  for (const auto& [parameter, lr] : rates) parameters.push_back(&OpenParameter::Of(parameter));
  PrepareToWrite(connection, parameters);
  std::optional<wire::SchedulerPosition> position;
  if (scheduler_step && !parameters.empty()) {
    position.emplace().set_first_dataset(SchedulerStart(connection, *parameters[0]));
    position->set_step(*scheduler_step);
  }
  Call call(connection);
  for (const auto& [parameter, lr] : rates)
    call.SetRate(OpenParameter::Of(parameter), lr, position);
  call.Run();
}

}  // namespace gradwell
