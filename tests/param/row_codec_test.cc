#include "param/row_codec.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <numeric>
#include <set>

#include "base/mix.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/random.h"

namespace gradwell {
namespace {

std::vector<float> ThereAndBack(Storage storage, std::vector<float> row) {
  const RowCodec codec(storage, row.size());
  std::vector<std::byte> encoded(codec.row_bytes());
  codec.Encode(row, encoded.data());
  codec.Decode(encoded.data(), row);
  return row;
}

TEST(RowCodecTest, Float16RoundsToTheNearestAndATieToTheEven) {
  EXPECT_EQ(FromFloat16(0x0001), 0x1p-24F);
  EXPECT_EQ(FromFloat16(0x3c01), 1 + 0x1p-10F);
  EXPECT_EQ(FromFloat16(0xfbff), -65504);
  EXPECT_EQ(FromFloat16(0xfc00), -INFINITY);
  EXPECT_TRUE(std::isnan(FromFloat16(0x7e00)));
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float low = FromFloat16(bits);
    const float high = FromFloat16(bits + 1);
    const float tie = (low + high) / 2;
    const std::vector given = {-low, std::nextafter(tie, low), tie, std::nextafter(tie, high)};
    const std::vector expected = {-low, low, bits % 2 == 0 ? low : high, high};
    ASSERT_EQ(ThereAndBack(Storage::kFloat16, given), expected) << bits;
  }
}

TEST(RowCodecTest, Int8IsWithinHalfAStepOfEachRowsOwnRange) {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const double scale = std::pow(10.0, 60 * random.Unit() - 30);
    std::vector<float> row(1 + random.Below(70));
    for (float& weight : row) weight = static_cast<float>(scale * (random.Unit() - 0.3));
    const auto [lowest, highest] = std::ranges::minmax(row);
    const std::vector<float> back = ThereAndBack(Storage::kInt8, row);
    for (size_t i = 0; i < row.size(); ++i)
      ASSERT_NEAR(back[i], row[i], (highest - lowest) / 510 + 1e-6 * scale) << trial;
  }
  EXPECT_EQ(ThereAndBack(Storage::kInt8, {7, 7, 7}), (std::vector<float>{7, 7, 7}));
}

TEST(RowCodecTest, SaysWhatItCannotHoldAndWhereItSavesNothing) {
  for (const float weight : {NAN, INFINITY, -3e38F}) {
    for (const Storage storage : {Storage::kFloat16, Storage::kInt8})
      EXPECT_FALSE(RowCodec(storage, 2).CanHold(std::vector{0.0F, weight}));
  }
  EXPECT_TRUE(RowCodec(Storage::kFloat16, 1).CanHold(std::vector{65504.0F}));
  EXPECT_FALSE(RowCodec(Storage::kFloat16, 1).CanHold(std::vector{65505.0F}));
  EXPECT_EQ(RowCodec::IfSmaller(Storage::kInt8, 3).storage(), Storage::kFloat32);
  EXPECT_EQ(RowCodec::IfSmaller(Storage::kInt8, 4).row_bytes(), 12U);
  EXPECT_EQ(RowCodec::IfSmaller(Storage::kFloat16, 1).storage(), Storage::kFloat32);
}

TEST(RowCodecTest, RoundingAtRandomGivesANeighbourAndIsRightOnAverage) {
  constexpr size_t kColumns = 67;
  constexpr uint64_t kKeys = 1000;
  for (const Storage storage : {Storage::kFloat16, Storage::kBFloat16}) {
    const RowCodec codec(storage, kColumns);
    std::vector<std::byte> encoded(codec.row_bytes());
    std::vector<float> back(kColumns);
    for (const float value : {0.0F, 1.0F, 1.0001F, -0.3F, 1e-8F, -3e-6F, 6.1e-5F, 65500.0F}) {
      std::set<float> seen;
      double sum = 0;
      for (uint64_t key = 0; key < kKeys; ++key) {
        codec.EncodeAtRandom(std::vector(kColumns, value), Mix64(key), encoded.data());
        codec.Decode(encoded.data(), back);
        seen.insert(back.begin(), back.end());
        sum = std::accumulate(back.begin(), back.end(), sum);
      }
      const float gap = *seen.rbegin() - *seen.begin();
      EXPECT_LE(seen.size(), 2U) << value;
      EXPECT_LE(gap, std::max(std::abs(value) / 128, 0x1p-24F)) << value;
      EXPECT_NEAR(sum / kColumns / kKeys, value, gap / 100) << value;
    }
  }
}

TEST(RowCodecTest, NoFiniteWeightBecomesInfinite) {
  for (const Storage storage : {Storage::kFloat16, Storage::kBFloat16}) {
    const RowCodec codec(storage, 4);
    for (uint64_t key = 0; key < 100; ++key) {
      std::vector<float> row = {FLT_MAX, -FLT_MAX, 65504, NAN};
      std::vector<std::byte> encoded(codec.row_bytes());
      EXPECT_EQ(codec.Clamp(row), storage == Storage::kFloat16 ? 2U : 0U);
      codec.EncodeAtRandom(row, Mix64(key), encoded.data());
      codec.Decode(encoded.data(), row);
      EXPECT_TRUE(std::isfinite(row[0]) && row[1] == -row[0] && std::isfinite(row[2]));
      EXPECT_TRUE(std::isnan(row[3]));
    }
  }
}

}  // namespace
}  // namespace gradwell
