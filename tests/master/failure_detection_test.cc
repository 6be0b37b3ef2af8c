// How a master tells that a server does not answer, and a standby that the master does not.
#include <gtest/gtest.h>

#include "master/heartbeats.h"
#include "master/takeover.h"

namespace gradwell {
namespace {

class FailureDetectionTest : public testing::Test {
 protected:
  static constexpr Seconds kLease{10};
  static constexpr Incarnation kServer{1};

  // Returns the census after that many seconds, in each of which these reactors answer.
  Census Pass(int seconds, const std::vector<uint32_t>& reactors) {
    for (int i = 0; i < seconds; ++i) {
      heartbeats_.Tick({{kServer, "", "", 2}}, now_ += std::chrono::seconds(1));
      if (takes_connections_) heartbeats_.NoteNewConnection(kServer);
      for (const uint32_t reactor : reactors) heartbeats_.Hear({kServer, reactor}, heartbeat_);
    }
    Census census = {.lease = kLease};
    heartbeats_.Report(census);
    return census;
  }

  // How many probes, a second apart, the master of that tenure must fail.
  int ProbesUntilTakeover(int64_t tenure) {
    int probes = 1;
    while (!takeover_.IsDue(Revision{tenure}, false, kLease, now_ += std::chrono::seconds(1)))
      ++probes;
    takeover_.NoteTakeover(now_);
    return probes;
  }

  Heartbeats heartbeats_{kLease, /*failover=*/Seconds(4)};
  wire::Heartbeat heartbeat_;
  bool takes_connections_ = true;
  Takeover takeover_;
  Clock::time_point now_;
};

TEST_F(FailureDetectionTest, OneSilentReactorMakesItsServerUnreachable) {
  EXPECT_FALSE(Pass(1, {0}).IsResponsive(kServer));
  EXPECT_TRUE(Pass(1, {0, 1}).IsResponsive(kServer));
  EXPECT_FALSE(Pass(10, {0}).IsUnreachable(kServer));
  EXPECT_TRUE(Pass(1, {0}).IsUnreachable(kServer));
  EXPECT_TRUE(Pass(1, {0, 1}).IsResponsive(kServer));
}

TEST_F(FailureDetectionTest, AFalseAlarmDoublesThePatienceUntilALongCalm) {
  const auto is_suspect_after = [&](int seconds) {
    const bool is_suspect = Pass(seconds, {0}).HealthOf(kServer).is_suspect;
    EXPECT_TRUE(Pass(1, {0, 1}).HealthOf(kServer).is_prompt);
    return is_suspect;
  };
  Pass(1, {0, 1});
  EXPECT_FALSE(is_suspect_after(3));
  EXPECT_TRUE(is_suspect_after(5));
  EXPECT_FALSE(is_suspect_after(7));
  Pass(600, {0, 1});
  EXPECT_TRUE(is_suspect_after(5));
}

TEST_F(FailureDetectionTest, APortThatTakesNoNewConnectionMakesItsServerUnreachable) {
  Pass(1, {0, 1});
  takes_connections_ = false;
  EXPECT_FALSE(Pass(15, {0, 1}).IsUnreachable(kServer));
  EXPECT_TRUE(Pass(1, {0, 1}).IsUnreachable(kServer));
}

TEST_F(FailureDetectionTest, APauseOfTheMasterIsNotHeldAgainstItsServers) {
  Pass(1, {0, 1});
  now_ += std::chrono::hours(1);
  const Census census = Pass(1, {});
  EXPECT_FALSE(census.IsUnreachable(kServer));
  EXPECT_FALSE(census.IsResponsive(kServer));
}

TEST_F(FailureDetectionTest, OnlyARecentRefusalIsALackOfMemory) {
  heartbeat_.set_memory_refusals(7);
  EXPECT_FALSE(Pass(2, {0, 1}).HealthOf(kServer).lacks_memory);
  heartbeat_.set_memory_refusals(8);
  EXPECT_TRUE(Pass(2, {0, 1}).HealthOf(kServer).lacks_memory);
  EXPECT_FALSE(Pass(10, {0, 1}).HealthOf(kServer).lacks_memory);
}

TEST_F(FailureDetectionTest, EachTakeoverDoublesTheWaitUntilAMasterHasDoneWellForLong) {
  EXPECT_EQ(ProbesUntilTakeover(1), 12);
  EXPECT_EQ(ProbesUntilTakeover(2), 22);
  EXPECT_FALSE(takeover_.IsDue(Revision{3}, true, kLease, now_ += std::chrono::hours(1)));
  EXPECT_EQ(ProbesUntilTakeover(3), 11);
}

}  // namespace
}  // namespace gradwell
