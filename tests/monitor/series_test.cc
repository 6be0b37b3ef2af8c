#include "monitor/series.h"

#include <gtest/gtest.h>

#include "monitor/pace.h"

namespace gradwell {
namespace {

TEST(Series, StaysBoundedAndCoversARunOfAnyLength) {
  Series series;
  for (size_t count = 1; count <= 10 * Series::kMaxPoints; ++count) {
    const auto time = static_cast<double>(count);
    series.Add(time, 3 * time);
    const std::vector<Series::Point> whole = series.Whole();
    ASSERT_LE(whole.size(), Series::kMaxPoints);
    ASSERT_GE(whole.size(), std::min(count, Series::kMaxPoints / 2));
    ASSERT_LE(whole.front().time, 1 + time / 100);
    ASSERT_GE(whole.back().time, time - time / 100);
    for (const Series::Point& point : whole) ASSERT_DOUBLE_EQ(point.value, 3 * point.time);
    ASSERT_EQ(series.Recent().size(), std::min(count, Series::kMaxPoints));
    ASSERT_EQ(series.Recent().back().time, time);
  }
}

TEST(Pace, FollowsARiseThatIsSeldomOrHasChanged) {
  Pace seldom(10);
  Pace changed(10);
  for (int second = 0; second <= 300; ++second) {
    seldom.Note(second, second / 100);
    changed.Note(second, second < 200 ? second : 200 + 5 * (second - 200));
  }
  EXPECT_DOUBLE_EQ(seldom.PerSecond(), 0.01);
  EXPECT_DOUBLE_EQ(changed.PerSecond(), 5);
}

TEST(Pace, StartsAfreshAfterARewind) {
  Pace pace(60);
  pace.Note(0, 0);
  pace.Note(1, 100);
  pace.Note(2, 40);
  EXPECT_EQ(pace.PerSecond(), 0);
  pace.Note(3, 50);
  EXPECT_EQ(pace.PerSecond(), 10);
  EXPECT_TRUE(pace.IsRising());
  pace.Note(100, 50);
  EXPECT_FALSE(pace.IsRising());
}

}  // namespace
}  // namespace gradwell
