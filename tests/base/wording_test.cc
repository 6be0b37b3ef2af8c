#include "base/wording.h"

#include <gtest/gtest.h>

namespace gradwell {
namespace {

TEST(Wording, NoUnitIsRoundedUpToTheNext) {
  EXPECT_EQ(DurationText(Seconds(-1)), "0 ms");
  EXPECT_EQ(DurationText(Seconds(0.017)), "17 ms");
  EXPECT_EQ(DurationText(Seconds(0.9999)), "1.0 s");
  EXPECT_EQ(DurationText(Seconds(59.9)), "1 min 0 s");
  EXPECT_EQ(DurationText(Seconds(7260)), "2 h 1 min");
  EXPECT_EQ(SizeText(999), "999 B");
  EXPECT_EQ(SizeText(999'990), "1.0 MB");
}

TEST(Wording, CountsHaveCommasAndTheRightNumber) {
  EXPECT_EQ(Counted(1, "copy", "copies"), "1 copy");
  EXPECT_EQ(Counted(0, "copy", "copies"), "0 copies");
  EXPECT_EQ(Counted(1'234'567, "row"), "1,234,567 rows");
}

}  // namespace
}  // namespace gradwell
