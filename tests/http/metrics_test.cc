#include "http/metrics.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

namespace gradwell {
namespace {

TEST(Metrics, BucketsAreCumulative) {
  Metrics metrics;
  metrics.Histogram("wait_seconds", "Help.")
      .AddBuckets(std::array{0.1, 1.0}, std::array<uint64_t, 3>{2, 0, 5}, 9.5, {{"kind", "a"}});
  EXPECT_EQ(metrics.text(), R"(# HELP gradwell_wait_seconds Help.
# TYPE gradwell_wait_seconds histogram
gradwell_wait_seconds_bucket{kind="a",le="0.1"} 2
gradwell_wait_seconds_bucket{kind="a",le="1"} 2
gradwell_wait_seconds_bucket{kind="a",le="+Inf"} 7
gradwell_wait_seconds_sum{kind="a"} 9.5
gradwell_wait_seconds_count{kind="a"} 7
)");
}

TEST(Metrics, NoNameOrValueBreaksThePage) {
  Metrics metrics;
  metrics.Gauge("value", "Help.")
      .Add(NAN, {{"name", "a\"\\\nb"}})
      .Add(-INFINITY, {{"name", "\xff"}});
  EXPECT_EQ(metrics.text(), R"(# HELP gradwell_value Help.
# TYPE gradwell_value gauge
gradwell_value{name="a\"\\\nb"} NaN
gradwell_value{name="\"\\xff\""} -Inf
)");
}

}  // namespace
}  // namespace gradwell
