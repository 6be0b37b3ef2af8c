#include "agent/runner.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "launch/restart_policy.h"

namespace gradwell {
namespace {

using Duty = Unit::Duty;
using Stage = Unit::Stage;

constexpr size_t kLongestReason = kKiB;
// After this, an embedded store has died with its process, and nobody could stop the jobs any more.
constexpr Seconds kLongestSilence{60};

std::string ProgramName(const Job& job, const std::string& unit) {
  return fmt::format("{:016x} {}", job.run, unit);
}

}  // namespace

void Runner::Reconcile() {
  const Membership& membership = fleet_->membership();
  if (membership.WhyNotInContact().empty()) last_contact_ = Clock::now();
  const bool is_abandoned =
      Since(last_contact_) > kLongestSilence &&
      StoreAddress::Parse(membership.address()).kind == StoreAddress::Kind::kEmbedded;
  std::set<uint64_t> listed;
  for (const std::shared_ptr<const Job>& job : fleet_->view().latest()->jobs()) {
    listed.insert(job->run);
    const auto is_here = [this](const Unit& unit) { return unit.agent == programs_->agent; };
    if (shares_.contains(job->run) ||
        (!job->is_over() && std::any_of(job->units.begin(), job->units.end(), is_here)))
      shares_[job->run].job = job;
  }
  Reports reports;
  for (auto& [run, share] : shares_) {
    Reconcile(share, listed.contains(run) && !is_abandoned);
    // Those that follow the log stop at the job's end, so that must come after the last line.
    const auto has_ended = [](const auto& unit) { return unit.second.stage == Stage::kEnded; };
    if (!share.log || !std::all_of(share.units.begin(), share.units.end(), has_ended) ||
        share.log->queue().Flush(Seconds(0)))
      share.reported = share.units;
    reports[run] = share.reported;
  }
  std::erase_if(shares_, [](const auto& each) {
    const Share& share = each.second;
    return share.units.empty() && !(share.workspace && share.workspace->is_unpacking());
  });
  clerk_->Report(std::move(reports));
}

void Runner::Reconcile(Share& share, bool is_listed) {
  const Job& job = *share.job;
  std::set<std::string> own;
  for (const Unit& unit : job.units) {
    if (!is_listed || unit.agent != programs_->agent || unit.stage == Stage::kEnded) continue;
    own.insert(unit.Name());
    UnitReport& report = share.units[unit.Name()];
    const Duty duty = job.DutyOf(unit);
    if (duty == Duty::kRun && report.stage == Stage::kPlaced) Start(share, unit, report);
    // A job's servers have nobody to hand their shards to.
    const Seconds grace(unit.role == Unit::Role::kTrainer ? job.grace : 0);
    if (duty == Duty::kEnd && !supervisor_->Terminate(ProgramName(job, unit.Name()), grace))
      report.stage = Stage::kEnded;
  }
  // Others have these now, because this agent was cut off for too long.
  std::erase_if(share.units, [&](const auto& unit) {
    return !own.contains(unit.first) &&
           !supervisor_->Terminate(ProgramName(job, unit.first), Seconds(0));
  });
}

void Runner::Start(Share& share, const Unit& unit, UnitReport& report) {
  const Job& job = *share.job;
  try {
    if (!share.log) share.log = std::make_shared<LogWriter>(home_->LogPath(job.run));
    Program program = programs_->For(job, unit, fleet_->ClusterOf(job.run));
    program.name = ProgramName(job, unit.Name());
    const bool is_trainer = unit.role == Unit::Role::kTrainer;
    if (is_trainer) {
      if (!share.workspace)
        share.workspace.emplace(home_->JobDirectory(job.run) + "/work", job.spec.upload, *uploads_);
      const Workspace::Progress progress = share.workspace->progress();
      report.note = progress.obstacle.substr(0, kLongestReason);
      if (!progress.is_ready) return;
      program.directory = share.workspace->path();
    }
    // A job's log is for its user to read, whatever the agent's own is for.
    program.arguments.insert(program.arguments.begin() + 2, "--log-format=text");
    const auto last_error = std::make_shared<std::string>();
    program.on_error_line = [log = share.log, name = unit.Name(),
                             last_error](std::string_view line) {
      // A launcher has put its trainer's name on that one's lines already.
      const std::string prefix = fmt::format("[{}] ", name);
      log->Add(line.starts_with(prefix) ? line : prefix + std::string(line));
      if (line.starts_with(kErrorPrefix))
        *last_error = line.substr(kErrorPrefix.size(), kLongestReason);
    };
    if (!program.on_line) program.on_line = program.on_error_line;
    program.is_backed_up = [log = share.log] { return log->queue().is_backed_up(); };
    supervisor_->Start(std::move(program), Restarter(share, unit, report, last_error));
    report = {Stage::kStarted};
  } catch (const std::exception& error) {
    report.note = error.what();
    // No timeout runs for a job that is ending.
    if (unit.role == Unit::Role::kCheckpoint) report = {Stage::kEnded, "", error.what()};
  }
}

Supervisor::OnExit Runner::Restarter(const Share& share, const Unit& unit, UnitReport& report,
                                     std::shared_ptr<const std::string> last_error) {
  return [this, unit, &report, log = share.log, cluster = fleet_->ClusterOf(share.job->run),
          last_error = std::move(last_error), policy = RestartPolicy(share.job->spec.max_restarts)](
             Exit exit) mutable -> std::optional<Seconds> {
    const bool is_short_life = exit.uptime < Seconds(10);
    // The clerk looked after the exit before this one, which is recent if this life was short.
    const bool has_nothing_to_lose = is_short_life && clerk_->HadNoServers(cluster);
    clerk_->Forget(cluster, exit.launch);
    exit.name = unit.Name();
    // A launcher has its own limit, and says why it gave up. Only being killed is worth another
    // try.
    const bool is_final = exit.signal == 0 && exit.code < kSignalBase &&
                          (!unit.is_daemon() || exit.code == kBadInput);
    // Nothing here knows of tasks, so a life of some length stands for progress.
    const auto progress = static_cast<uint64_t>(is_short_life ? 0 : SecondsSince1970());
    const bool may_restart = policy.OnFailure(exit.uptime, progress) && !is_final;
    // The job's end would take the model with it.
    if (may_restart || (unit.is_daemon() && !has_nothing_to_lose)) {
      log->Add(fmt::format("[agent] {}; starting it again in {:g} s{}", exit.Describe(),
                           policy.delay().count(),
                           may_restart ? "" : ", and for as long as other servers hold the model"));
      return policy.delay();
    }
    report.stage = Stage::kEnded;
    if (unit.is_daemon() || !exit.ok())
      report.failure = last_error->empty() || exit.signal != 0 ? exit.Describe() : *last_error;
    return std::nullopt;
  };
}

}  // namespace gradwell
