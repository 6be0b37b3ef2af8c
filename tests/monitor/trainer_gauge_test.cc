#include "monitor/trainer_gauge.h"

#include <gtest/gtest.h>

namespace gradwell {
namespace {

class Trainers : public testing::Test {
 protected:
  static constexpr int kNoReport = -1;

  // Each trainer holds a task, and reports its rows every second. Returns their states.
  std::string Pass(int seconds, const std::vector<int>& rows, size_t holds = 1) {
    for (; seconds > 0; --seconds) {
      Reading reading;
      for (size_t i = 0; i < rows.size(); ++i) {
        const ProcessName name = {"host", static_cast<int32_t>(i)};
        reading.reporting.push_back(name);
        reading.holdings[name] = holds;
        if (rows[i] == kNoReport) continue;
        wire::TrainerReport report;
        report.set_seconds(1);
        report.set_rows(rows[i]);
        reading.reports.emplace_back(name, report);
      }
      activity_ = {.time = activity_.time + 1};
      gauge_.Read(reading, activity_);
    }
    std::string states;
    for (const Activity::Trainer& trainer : activity_.trainers)
      states += (states.empty() ? "" : " ") + std::string(NameOf(trainer.state));
    return states;
  }

  const Activity& activity() const { return activity_; }

 private:
  TrainerGauge gauge_;
  Activity activity_;
};

TEST_F(Trainers, OneAtLessThanHalfTheUsualSpeedIsSlow) {
  EXPECT_EQ(Pass(20, {100, 60, 100}), "training training training");
  EXPECT_EQ(activity().rows_per_second, 260);
  EXPECT_EQ(activity().rows, 5200);
  EXPECT_TRUE(activity().warnings.empty());
  EXPECT_EQ(Pass(20, {100, 40, 100}), "training slow training");
  EXPECT_EQ(
      activity().warnings,
      std::vector<std::string>{"a trainer is at less than half the usual speed: pid 1 on host"});
  EXPECT_EQ(Pass(20, {40, 40, 40}), "training training training");
}

TEST_F(Trainers, OneThatStopsIsStalledOrSilent) {
  Pass(20, {100, 100, 100});
  EXPECT_EQ(Pass(12, {100, 0, kNoReport}), "training stalled silent");
  EXPECT_EQ(activity().rows_per_second, 100);
  EXPECT_EQ(activity().trainers[1].rows_per_second + activity().trainers[2].rows_per_second, 0);
  EXPECT_EQ(Pass(3, {100, 100, 100}), "training training training");
  EXPECT_EQ(activity().rows_per_second, 300);
  EXPECT_EQ(activity().trainers[1].rows_per_second, 100);
}

TEST_F(Trainers, BatchesOfSeveralSecondsGiveASteadyRate) {
  for (int second = 1; second < 30; ++second) {
    Pass(1, {second % 5 == 0 ? 500 : 0});
    EXPECT_EQ(activity().rows_per_second, second < 5 ? 0 : 100);
  }
}

TEST(TrainerGaugeTest, TheClientsOfOneProcessAddUp) {
  const ProcessName name = {"host", 1};
  wire::TrainerReport report;
  report.set_seconds(1);
  report.set_rows(100);
  Activity activity = {.time = 1};
  TrainerGauge().Read({.reports = {{name, report}, {name, report}}, .reporting = {name, name}},
                      activity);
  EXPECT_EQ(activity.rows_per_second, 200);
}

TEST_F(Trainers, LoadingWaitingAndLongBatchesAreNoStall) {
  EXPECT_EQ(Pass(50, {0}), "training");
  Pass(1, {100});
  EXPECT_EQ(Pass(100, {0}, /*holds=*/0), "idle");
  Pass(29, {0});
  Pass(1, {100});
  EXPECT_EQ(Pass(40, {0}), "training");
  EXPECT_EQ(Pass(60, {0}), "stalled");
}

}  // namespace
}  // namespace gradwell
