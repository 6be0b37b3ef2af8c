#include "monitor/timeline.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/json_library.h"

namespace gradwell {
namespace {

TEST(Timeline, AnEventLastsOnceUntilItEnds) {
  Timeline timeline;
  timeline.Add({.kind = "server", .text = "died", .start = 10, .subject = "a"});
  timeline.Add({.kind = "server", .text = "stopped answering", .start = 11, .subject = "a"});
  timeline.Add({.kind = "server", .text = "died", .start = 9, .subject = "b"});
  timeline.End("server", "a", 12.5, "replaced");
  const Json events = timeline.Describe();
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(events[0]["text"], "died");
  EXPECT_EQ(events[0]["seconds"], 2.5);
  EXPECT_TRUE(events[1]["seconds"].is_null());
  EXPECT_EQ(timeline.Lasting("server"), std::vector<std::string>{"b"});
}

TEST(Timeline, StaysSmallKeepsWhatLastsAndSurvivesTheStore) {
  std::mt19937 random(1);
  Timeline timeline;
  timeline.Add({.severity = Severity::kCritical, .kind = "loss", .start = 0});
  for (int step = 1; step < 2000; ++step) {
    const std::string subject = std::to_string(random() % 20);
    const double time = step + static_cast<double>(random() % 5);
    if (random() % 2 == 0) {
      timeline.Add(
          {Severity::kWarning, "server", std::string(random() % 900, 'x'), time, {}, {}, subject});
    } else {
      timeline.End("server", subject, time, std::string(random() % 900, 'y'));
    }
  }
  EXPECT_EQ(timeline.events().size(), Timeline::kMaxEvents);
  EXPECT_EQ(timeline.events().front().kind, "loss");
  EXPECT_TRUE(std::ranges::is_sorted(timeline.events(), {}, &Incident::start));
  const std::string stored = Dump(timeline.Describe());
  EXPECT_LT(stored.size(), 100'000);
  EXPECT_EQ(Dump(Timeline::Parse(stored).Describe()), stored);
}

TEST(Timeline, OneThatCannotBeReadIsEmpty) {
  for (const char* text : {"", "{", "7", R"({"a": 1})", R"([{"kind": 3}])"})
    EXPECT_TRUE(Timeline::Parse(text).events().empty()) << text;
}

}  // namespace
}  // namespace gradwell
