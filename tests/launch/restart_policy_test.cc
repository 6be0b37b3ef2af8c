#include "launch/restart_policy.h"

#include <gtest/gtest.h>

namespace gradwell {
namespace {

TEST(RestartPolicyTest, BacksOffUpToItsLimit) {
  RestartPolicy policy(8);
  for (const double delay : {0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5.0, 5.0}) {
    EXPECT_DOUBLE_EQ(policy.OnFailure(Seconds(0), 0).value().count(), delay);
  }
  EXPECT_FALSE(policy.OnFailure(Seconds(30), 0));
}

TEST(RestartPolicyTest, ProgressOrALongLifeStartsTheCountAfresh) {
  RestartPolicy policy(1);
  for (uint64_t tasks = 0; tasks < 5; ++tasks)
    EXPECT_EQ(policy.OnFailure(Seconds(9), tasks), Seconds(0.1));
  EXPECT_TRUE(policy.OnFailure(Seconds(3600), 4));
  EXPECT_FALSE(policy.OnFailure(Seconds(9), 4));
  EXPECT_FALSE(RestartPolicy(0).OnFailure(Seconds(3600), 100));
}

}  // namespace
}  // namespace gradwell
