#include "param/table_rows.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/random.h"
#include "gradwell/hash.h"
#include "param/sharding.h"
#include "support/expect_error.h"

namespace gradwell {
namespace {

std::vector<uint64_t> ListAll(const RowIndex& index) {
  std::vector<uint64_t> ids;
  std::array<uint64_t, RowIndex::kMaxSegmentIds> page{};
  for (size_t segment = 0; segment < index.segment_count(); ++segment) {
    ids.insert(ids.end(), page.data(), page.data() + index.ListSegment(segment, page));
  }
  return ids;
}

TEST(RowIndexTest, AgreesWithAMapThroughInsertsErasesAndSplits) {
  MemoryPool pool;
  RowIndex index(pool);
  std::unordered_map<uint64_t, uint32_t> expected;
  Random random(1);
  for (uint32_t row = 0; row < 200'000; ++row) {
    const uint64_t id = random.Below(50'000) << (random.Below(3) * 20);
    const auto known = expected.find(id);
    ASSERT_EQ(index.Find(id), known == expected.end() ? RowIndex::kAbsent : known->second);
    if (known == expected.end()) {
      index.Insert(id, row);
      expected[id] = row;
    } else if (random.Below(2) == 0) {
      index.Erase(id);
      expected.erase(known);
    }
  }
  const std::vector<uint64_t> listed = ListAll(index);
  EXPECT_EQ(listed.size(), expected.size());
  for (const uint64_t id : listed) ASSERT_EQ(index.Find(id), expected.at(id));
}

TEST(RowIndexTest, GrowsOneSegmentAtATimeWhateverTheIdsLookLike) {
  for (const int shift : {0, 6, 32, 44}) {
    MemoryPool pool;
    RowIndex index(pool);
    constexpr uint32_t kIds = 100'000;
    for (uint32_t row = 0; row < kIds; ++row) {
      const size_t before = index.segment_count();
      index.Insert(uint64_t{row} << shift, row);
      ASSERT_LE(index.segment_count(), before + 1);
    }
    EXPECT_LE(pool.used_bytes(), 31 * kIds);
  }
}

TEST(ShardingTest, SpreadsPatternedIdsEvenly) {
  for (const uint64_t stride : {uint64_t{1}, uint64_t{64}, uint64_t{1} << 32, ~uint64_t{0}}) {
    std::vector<int> rows(kDefaultShardCount);
    for (uint64_t i = 0; i < 64'000; ++i)
      ++rows.at(Number(ShardOfRow(i * stride, kDefaultShardCount)));
    EXPECT_GT(*std::min_element(rows.begin(), rows.end()), 850) << stride;
    EXPECT_LT(*std::max_element(rows.begin(), rows.end()), 1150) << stride;
  }
}

// Stored models depend on all of these.
TEST(StabilityTest, HashesNeverChange) {
  EXPECT_EQ(Hash(""), 0x2d06800538d394c2U);  // XXH3's published value.
  EXPECT_EQ(Hash("apple", "fruit"), 0xd48109fb0a6942b4U);
  EXPECT_EQ(Fnv1a32("foobar"), 0xbf9cf968U);
  EXPECT_EQ(Random(0).Next(), 0xe220a8397b1dcdafU);  // SplitMix64's first output.
}

TEST(InitialRowsTest, AreNormalAndDependOnSeedNameAndId) {
  const auto row = [](uint64_t seed, std::string_view name, uint64_t id) {
    std::vector<float> values(5);
    InitialRows({2.0, seed}, name).Fill(id, values);
    return values;
  };
  EXPECT_EQ(row(1, "a", 7), row(1, "a", 7));
  EXPECT_NE(row(1, "a", 7), row(2, "a", 7));
  EXPECT_NE(row(1, "a", 7), row(1, "b", 7));
  EXPECT_NE(row(1, "a", 7), row(1, "a", 8));

  std::array<double, 5> moments{};
  for (uint64_t id = 0; id < 40'000; ++id) {
    for (const float value : row(0, "a", id)) {
      for (size_t power = 0; power < moments.size(); ++power)
        moments[power] += std::pow(value / 2, power);
    }
  }
  EXPECT_NEAR(moments[1] / moments[0], 0, 0.01);
  EXPECT_NEAR(moments[2] / moments[0], 1, 0.01);
  EXPECT_NEAR(moments[4] / moments[0], 3, 0.1);
}

TEST(TableRowsTest, APushThatRunsOutOfMemoryChangesNothing) {
  const Spec spec = {
      .name = "t", .is_table = true, .shape = {1}, .rule = Rule::From(SGD{.lr = {{0, 1}, {2, 3}}})};
  // Some limits stop a new slab of rows, and others a split of the index.
  for (size_t limit = 64 * kKiB; limit <= 320 * kKiB; limit += 32 * kKiB) {
    MemoryPool pool(limit);
    TableRows table(spec, pool);
    std::vector<uint64_t> ids(50'000);
    std::iota(ids.begin(), ids.end(), 0);
    const std::vector<float> ones(ids.size(), 1);
    const auto push = [&](size_t count) {
      table.Push(std::span(ids).first(count), spec.rule, std::span(ones).first(count), true);
    };
    push(2);
    EXPECT_TRUE(FailsWith<ResourceExhausted>({"memory limit"}, [&] { push(ids.size()); }));
    EXPECT_EQ(table.size(), 2U);
    EXPECT_EQ(ListAll(table.index()).size(), 2U);

    push(3);  // The second step, at rate 2.
    std::vector<float> rows(4);
    table.Read(std::span(ids).first(4), rows);
    EXPECT_EQ(rows, (std::vector<float>{-3, -3, -2, 0}));
  }
}

}  // namespace
}  // namespace gradwell
