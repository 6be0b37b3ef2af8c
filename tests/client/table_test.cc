#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "base/random.h"
#include "support/expect_error.h"
#include "support/reference_optimizer.h"
#include "support/test_cluster.h"

namespace gradwell {
namespace {

using Floats = std::vector<float>;
using Ids = std::vector<int64_t>;

class TableTest : public testing::Test {
 protected:
  TestCluster cluster_{3};
  Client client_ = cluster_.Connect();
};

TEST_F(TableTest, DuplicatesAreSummedInInputOrderAndTakeOneStep) {
  const Table sums = client_.OpenTable("sums", 1, SGD{.lr = 1.0});
  // In float32, 1e8 + 1 is 1e8, so any other order gives another sum.
  sums.Push(Ids{5, 9, 5, 5, 5}, Floats{1e8, 7, 1, -1e8, 2});
  EXPECT_EQ(sums.Pull(Ids{5, 9, 5}), (Floats{-2, -7, -2}));

  const Table steps = client_.OpenTable("steps", 1, Adagrad{.lr = 1.0});
  steps.Push(Ids{5, 5}, Floats{3, 1});
  EXPECT_EQ(steps.Pull(Ids{5}), Floats{-1}) << "Adagrad's first step is the rate itself";
}

TEST_F(TableTest, AssignKeepsTheLastRowOfAnId) {
  const Table table = client_.OpenTable("t", 2);
  table.Assign(Ids{1, 2, 1}, Floats{1, 2, 3, 4, 5, 6});
  EXPECT_EQ(table.Pull(Ids{1, 2}), (Floats{5, 6, 3, 4}));
}

TEST_F(TableTest, AnUnseenIdReadsTheSameEverywhereAndTakesNoRow) {
  const Normal init = {.std = 1, .seed = 3};
  const Table table = client_.OpenTable("t", 5, SGD{.lr = 1.0}, init);
  const Floats first = table.Pull(Ids{42});
  EXPECT_NE(first, Floats(5, 0));
  EXPECT_EQ(table.Pull(Ids{42}), first);
  EXPECT_EQ(cluster_.Connect().GetTable("t").Pull(Ids{42}), first);
  EXPECT_EQ(TestCluster(1, {"--shards=7"}).Connect().OpenTable("t", 5, {}, init).Pull(Ids{42}),
            first);
  EXPECT_EQ(table.CountRows(), 0U);

  table.Push(Ids{42}, first);
  EXPECT_EQ(table.Pull(Ids{42}), Floats(5, 0)) << "the first push starts from that row";
  EXPECT_EQ(table.CountRows(), 1U);
}

TEST_F(TableTest, NoIdsIsAnEmptyResultAndStillAStep) {
  const Table table = client_.OpenTable("t", 1, SGD{.lr = {{0, 1}, {1, 5}}});
  EXPECT_EQ(table.Pull(Ids{}), Floats{});
  table.Assign(Ids{}, Floats{});
  client_.PushPull({}, {});
  EXPECT_EQ(table.ListIds(), Ids{});
  table.Push(Ids{}, Floats{});
  table.Push(Ids{3}, Floats{-1});
  EXPECT_EQ(table.Pull(Ids{3}), Floats{5});
}

TEST_F(TableTest, EveryIdIsAnOrdinaryRow) {
  using Limits = std::numeric_limits<int64_t>;
  Ids ids = {0, -1, -2, Limits::min(), Limits::max()};
  for (int64_t i = 1; i < 100'000; ++i) ids.insert(ids.end(), {i * 64, i << 32});
  Floats values(ids.size());
  std::iota(values.begin(), values.end(), 1.0F);
  const Table table = client_.OpenTable("t", 1);
  table.Assign(ids, values);
  EXPECT_TRUE(table.Pull(ids) == values);
  EXPECT_EQ(table.Pull(std::vector<uint64_t>{UINT64_MAX}), Floats{2});
  EXPECT_EQ(table.CountRows(), ids.size());
  std::sort(ids.begin(), ids.end());
  EXPECT_TRUE(table.ListIds() == ids);
}

// One shard's rows then need several parts and frames, which must still be a single step.
TEST(LargeTableUpdateTest, IsOneStepAndItsPullSeesAllOfIt) {
  const TestCluster cluster(1, {"--shards=2"});
  const Client client = cluster.Connect();
  for (const size_t dim : {100, 16384}) {
    const Table table = client.OpenTable(std::to_string(dim), dim, SGD{.lr = {{0, 1}, {1, 100}}});
    const auto distinct = static_cast<int64_t>(1'000'000 / dim);
    Ids ids(2 * distinct);
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int64_t>(i) % distinct;
    const Ids reversed(ids.rbegin(), ids.rend());
    Floats rows;
    Floats expected;
    for (size_t i = 0; i < ids.size(); ++i) {
      rows.insert(rows.end(), dim, static_cast<float>(-1 - ids[i]));
      expected.insert(expected.end(), dim, static_cast<float>(2 * (1 + reversed[i])));
    }
    client.PushPull({{table, ids, rows}}, {{table, reversed, rows}});
    EXPECT_TRUE(rows == expected) << dim;
  }
}

// A table as the documentation describes it: touched rows only, and one step count.
class ReferenceTable {
 public:
  ReferenceTable(Table table, Optimizer optimizer)
      : table_(std::move(table)), optimizer_(std::move(optimizer)) {}

  void PushRandom(Random& random) {
    const size_t dim = table_.dim();
    Ids ids(random.Below(12));
    Floats gradients(ids.size() * dim);
    std::map<int64_t, std::vector<double>> sums;
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (i % dim == 0) ids[i / dim] = static_cast<int64_t>(random.Below(20));
      // Sums of these are exact, so no rounding is left for an optimizer to magnify.
      gradients[i] = static_cast<float>(random.Below(129)) / 64 - 1;
      sums.try_emplace(ids[i / dim], dim).first->second[i % dim] += gradients[i];
    }
    ++steps_;
    for (const auto& [id, sum] : sums) {
      const Floats initial = table_.Pull(Ids{id});
      rows_.try_emplace(id, optimizer_, std::vector<double>(initial.begin(), initial.end()))
          .first->second.Step(sum, steps_);
    }
    table_.Push(ids, gradients);
  }

  void ExpectMatch() const {
    EXPECT_EQ(table_.CountRows(), rows_.size());
    for (const auto& [id, row] : rows_) {
      const Floats actual = table_.Pull(Ids{id});
      for (size_t i = 0; i < actual.size(); ++i)
        ASSERT_NEAR(actual[i], row.weights()[i], 1e-5) << table_.name();
    }
  }

 private:
  Table table_;
  Optimizer optimizer_;
  std::map<int64_t, ReferenceRow> rows_;
  uint64_t steps_ = 0;
};

TEST_F(TableTest, TablesOfEveryDimAndOptimizerShareACluster) {
  std::vector<ReferenceTable> tables;
  for (const size_t dim : {1, 3, 16, 100}) {
    for (const auto& [name, optimizer] : EveryOptimizer()) {
      tables.emplace_back(
          client_.OpenTable(name + std::to_string(dim), dim, optimizer, Normal{.std = 0.3}),
          optimizer);
    }
  }
  Random random(1);
  for (int step = 0; step < 12; ++step) {
    for (ReferenceTable& table : tables) table.PushRandom(random);
  }
  for (const ReferenceTable& table : tables) table.ExpectMatch();
}

TEST_F(TableTest, WrongArgumentsAreRefusedGivingBothSides) {
  const Table items = client_.OpenTable("items", 16, SGD{.lr = 1.0});
  const Ids ids(4, 1);
  EXPECT_TRUE(
      FailsWith({"push to \"items\": gradients have shape (4, 8), but the table's dim is 16"}, [&] {
        items.Push(ids, {Floats(32), Shape{4, 8}});
      }));
  EXPECT_TRUE(FailsWith({"48 elements", "4 ids", "64"}, [&] { items.Push(ids, Floats(48)); }));
  EXPECT_TRUE(FailsWith({"\"items\"", "NaN"}, [&] { items.Push(ids, Floats(64, NAN)); }));
  EXPECT_TRUE(FailsWith({"infinity"}, [&] { items.Push(ids, Floats(64, 3e38F)); }))
      << "their sum overflows";
  EXPECT_TRUE(FailsWith({"dim 16", "dim 8"}, [&] { client_.OpenTable("items", 8, SGD{}); }));
  EXPECT_TRUE(FailsWith({"dim", "not 0"}, [&] { client_.OpenTable("t", 0); }));
  EXPECT_TRUE(FailsWith({"std"}, [&] { client_.OpenTable("t", 1, {}, Normal{.std = -1}); }));
  EXPECT_EQ(items.CountRows(), 0U);
  items.Push(ids, {Floats(64, 1), Shape{2, 2, 16}});
  EXPECT_EQ(items.Pull(Ids{1}), Floats(16, -4));
}

}  // namespace
}  // namespace gradwell
