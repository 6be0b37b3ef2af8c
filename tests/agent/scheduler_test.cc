#include "agent/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "base/random.h"

namespace gradwell {
namespace {

using Role = Unit::Role;
using Stage = Unit::Stage;

Member AgentOn(uint64_t machine, uint64_t id, uint32_t cores = 4) {
  return {.host = "host" + std::to_string(machine), .id = id, .machine = {machine, cores}};
}

Job JobOf(uint32_t servers, uint32_t trainers) {
  Job job = {.id = "a", .submitted_at = 1};
  job.spec.command = {"true"};
  job.spec.servers = servers;
  job.spec.trainers = trainers;
  return job;
}

void Advance(Job& job, const std::vector<Member>& agents, bool is_steady = true, double now = 1) {
  Scheduler scheduler(agents, is_steady, now);
  scheduler.CountLoad(job);
  scheduler.Advance(job);
}

auto CountOn(const Job& job, uint64_t agent, Role role) {
  return std::count_if(job.units.begin(), job.units.end(),
                       [&](const Unit& unit) { return unit.agent == agent && unit.role == role; });
}

TEST(SchedulerTest, ServersGoToDifferentHostsAndTheRestFollowTheCores) {
  Job job = JobOf(2, 8);
  Advance(job, {AgentOn(1, 1, 2), AgentOn(2, 2, 8)});
  EXPECT_EQ(CountOn(job, 1, Role::kServer), 1);
  EXPECT_EQ(CountOn(job, 1, Role::kTrainer), 1);
  EXPECT_EQ(CountOn(job, 2, Role::kTrainer), 7);
}

TEST(SchedulerTest, ASilentAgentKeepsItsUnitsUntilTheStoreIsSteadyOrItIsReplaced) {
  Job job = JobOf(1, 1);
  Advance(job, {AgentOn(1, 1)});
  Advance(job, {AgentOn(2, 2)}, /*is_steady=*/false);
  EXPECT_EQ(CountOn(job, 1, Role::kServer), 1);
  Advance(job, {AgentOn(1, 3)}, /*is_steady=*/false);
  EXPECT_EQ(CountOn(job, 3, Role::kServer), 1);
  ApplyReport(job, "trainer 0", 1, {Stage::kEnded, "", "too late"});
  EXPECT_FALSE(job.outcome);
}

TEST(SchedulerTest, AUnitThatNeverStartsFailsTheJobWithItsReason) {
  Job job = JobOf(1, 1);
  Advance(job, {AgentOn(1, 1)});
  for (const char* unit : {"server 0", "master"}) ApplyReport(job, unit, 1, {Stage::kStarted});
  ApplyReport(job, "trainer 0", 1, {Stage::kPlaced, "the disk is full"});
  Advance(job, {AgentOn(1, 1)}, true, 300);
  EXPECT_EQ(job.reason, "waiting for host1 to start trainer 0: the disk is full");
  EXPECT_FALSE(job.outcome);
  Advance(job, {AgentOn(1, 1)}, true, 302);
  EXPECT_EQ(job.outcome, JobState::kFailed);
}

TEST(SchedulerTest, AServerThatCannotStartAgainDoesNotFailARunningJob) {
  Job job = JobOf(2, 1);
  Advance(job, {AgentOn(1, 1), AgentOn(2, 2)});
  for (Unit& unit : job.units) unit.stage = Stage::kStarted;
  Advance(job, {AgentOn(1, 1), AgentOn(2, 2)});
  ASSERT_EQ(job.state, JobState::kRunning);
  job.units[0].stage = Stage::kPlaced;
  Advance(job, {AgentOn(1, 1), AgentOn(2, 2)}, true, 1000);
  EXPECT_EQ(job.reason, "waiting for host1 to start server 0");
  EXPECT_FALSE(job.outcome);
}

// Agents do their duty in any order, and die at any time.
TEST(SchedulerTest, EveryJobEndsAndNoDaemonGoesBeforeItsTrainersOrItsCheckpoint) {
  const Token token("secret");
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Job job = JobOf(1 + random.Below(3), 1 + random.Below(4));
    job.spec.checkpoint_dir = "/saved";
    job.signature = job.SignatureBy(token);
    std::vector<Member> agents = {AgentOn(1, 1), AgentOn(2, 2), AgentOn(3, 3)};
    std::set<std::string> completed;
    for (uint64_t step = 4; !job.is_over(); ++step) {
      ASSERT_LT(step, 10'000U);
      Advance(job, agents, random.Below(2) == 0);
      if (random.Below(20) == 0)
        agents[random.Below(agents.size())] = AgentOn(1 + random.Below(5), step);
      if (random.Below(200) == 0) job.End(JobState::kStopped, "");
      const Unit unit = job.units[random.Below(job.units.size())];
      const Unit::Duty duty = job.DutyOf(unit);
      const bool is_alive = std::any_of(agents.begin(), agents.end(), [&](const Member& agent) {
        return agent.id == unit.agent;
      });
      if (!is_alive || duty == Unit::Duty::kWait) continue;
      const bool completes =
          duty == Unit::Duty::kRun && !unit.is_daemon() && unit.stage == Stage::kStarted;
      if (completes) completed.insert(unit.Name());
      if (unit.is_daemon() && duty == Unit::Duty::kEnd && job.started_at != 0) {
        ASSERT_TRUE(job.HaveEnded(Role::kTrainer) && completed.contains("checkpoint"));
        ASSERT_TRUE(unit.role == Role::kMaster || job.HaveEnded(Role::kMaster));
      }
      ApplyReport(job, unit.Name(), unit.agent,
                  {completes || duty == Unit::Duty::kEnd ? Stage::kEnded : Stage::kStarted});
    }
    EXPECT_TRUE(job.state == JobState::kStopped || completed.size() == job.spec.trainers + 1);
    EXPECT_EQ(Job::Decode({"fleet/jobs/a", job.Encode()}, token), job);
  }
}

}  // namespace
}  // namespace gradwell
