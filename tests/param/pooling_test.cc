#include "param/pooling.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "support/instruction_sets.h"

namespace gradwell {
namespace {

// Random bags, and what plain loops make of them, in the middle columns of a wider matrix.
struct PoolingCase {
  static constexpr uint32_t kPadding = 9;
  static constexpr size_t kBags = 40;

  PoolingCase(uint64_t seed, size_t width) : random(seed), dim(width), takes_mean(seed % 3 == 1) {
    for (size_t bag = 0; bag < kBags; ++bag) {
      for (uint64_t size = random.Below(6); size > 0; --size)
        rows.push_back(static_cast<uint32_t>(random.Below(kPadding + 1)));
      bounds.push_back(static_cast<uint32_t>(rows.size()));
    }
    if (seed % 3 == 2) weights = Draw(rows.size());
    table = Draw(kPadding * dim);
    table.resize(table.size() + dim);
    pooled = matrix = Draw(kBags * stride());
    sums = table;
    for (size_t bag = 0; bag < kBags; ++bag) {
      for (size_t column = 0; column < dim; ++column) Expect(bag, column);
    }
  }

  std::vector<float> Draw(size_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(random.NormalPair().first);
    return values;
  }

  void Expect(size_t bag, size_t column) {
    float count = 0;
    for (size_t i = bounds[bag]; i < bounds[bag + 1]; ++i) count += rows[i] != kPadding ? 1 : 0;
    const float divisor = takes_mean ? std::max(count, 1.0F) : 1;
    const size_t cell = bag * stride() + 1 + column;
    float sum = 0;
    for (size_t i = bounds[bag]; i < bounds[bag + 1]; ++i) {
      const float weight = weights.empty() ? 1 : weights[i];
      sum += table[rows[i] * dim + column] * weight;
      sums[rows[i] * dim + column] += matrix[cell] * (1 / divisor) * weight;
    }
    pooled[cell] = sum / divisor;
  }

  size_t stride() const { return dim + 3; }
  Bags bags() const { return {rows, bounds, weights, takes_mean, kPadding}; }

  Random random;
  size_t dim;
  bool takes_mean;
  std::vector<uint32_t> rows;
  std::vector<uint32_t> bounds = {0};
  std::vector<float> weights;
  std::vector<float> table;
  std::vector<float> matrix;
  std::vector<float> pooled;
  std::vector<float> sums;
};

TEST(Pooling, EveryInstructionSetGivesTheBitsOfPlainLoops) {
  for (uint64_t seed = 0; seed < 240; ++seed) {
    SCOPED_TRACE(seed);
    const PoolingCase given(seed, 1 + seed / 3);
    OnEveryTarget([&] {
      std::vector<float> pooled = given.matrix;
      Pool(given.bags(), given.table.data(), {&pooled[1], given.stride(), given.dim});
      EXPECT_TRUE(SameBits(pooled, given.pooled));
      std::vector<float> sums = given.table;
      AddGradients(given.bags(), {&given.matrix[1], given.stride(), given.dim}, sums.data());
      EXPECT_TRUE(SameBits(sums, given.sums));
    });
  }
}

}  // namespace
}  // namespace gradwell
