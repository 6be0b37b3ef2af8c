#include "param/bfloat16.h"

#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <vector>

#include "base/random.h"

namespace gradwell {
namespace {

std::vector<float> Rounded(std::vector<float> values) {
  std::vector<uint16_t> halves(values.size());
  Narrow(values, halves.data());
  Widen(halves, values.data());
  return values;
}

TEST(BFloat16Test, RoundsToTheNearestWithTiesToEven) {
  Random random(1);
  std::vector<float> values = {257, 259, -257, -259, 0};
  while (values.size() < 10'003) {
    values.push_back(std::ldexp(static_cast<float>(random.Unit() - 0.5),
                                static_cast<int>(random.Below(100)) - 50));
  }
  const std::vector<float> rounded = Rounded(values);
  for (size_t i = 0; i < values.size(); ++i) {
    int exponent = 0;
    const float fraction = std::frexp(values[i], &exponent);
    ASSERT_EQ(rounded[i], std::ldexp(std::nearbyint(fraction * 256), exponent - 8)) << values[i];
  }
}

TEST(BFloat16Test, WhatIsFiniteStaysSoAndWhatIsNotStaysNot) {
  for (const size_t count : {1, 64}) {
    const auto rounded = [count](float value) { return Rounded(std::vector(count, value)).back(); };
    EXPECT_EQ(rounded(-FLT_MAX), -0x1.fep127F);
    EXPECT_EQ(rounded(-INFINITY), -INFINITY);
    EXPECT_TRUE(std::isnan(rounded(std::bit_cast<float>(0x7f800001U))));
  }
}

}  // namespace
}  // namespace gradwell
