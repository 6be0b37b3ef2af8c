#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/random.h"
#include "support/expect_error.h"
#include "support/reference_optimizer.h"
#include "support/test_cluster.h"

namespace gradwell {
namespace {

using Floats = std::vector<float>;

class TensorTest : public testing::Test {
 protected:
  TestCluster cluster_{3};
  Client client_ = cluster_.Connect();
};

TEST_F(TensorTest, ComesBackInOrderAtEverySize) {
  constexpr size_t kBlock = 65536;
  for (const size_t size :
       {size_t{0}, size_t{1}, size_t{17}, kBlock, kBlock + 1, 70 * kBlock + 5}) {
    Floats values(size);
    std::iota(values.begin(), values.end(), 1.0F);
    const Tensor w = client_.OpenTensor("w" + std::to_string(size), values, SGD{.lr = 0.5});
    EXPECT_TRUE(w.Pull() == values) << size;

    Floats halves = values;
    for (float& half : halves) half /= 2;
    w.PushPull(values, values);
    EXPECT_TRUE(values == halves) << size;
    w.Assign(Floats(size, 3));
    EXPECT_TRUE(w.Pull() == Floats(size, 3)) << size;
  }
}

TEST_F(TensorTest, MayBeAScalarOrHaveAnEmptyAxis) {
  const Floats one = {4};
  EXPECT_EQ(client_.OpenTensor("scalar", {one, Shape{}}).Pull(), one);
  const Tensor empty = client_.OpenTensor("empty", {Floats{}, Shape{3, 0}}, RowwiseAdagrad{});
  empty.Push(Floats{});
  EXPECT_EQ(cluster_.Connect().GetTensor("empty").shape(), (Shape{3, 0}));
}

template <class T>
void ExpectExactIntegers(const Client& client) {
  using Limits = std::numeric_limits<T>;
  const Tensor w = client.OpenTensor(
      DTypeName(DTypeOf<T>()), std::vector<T>{Limits::max() - 2, Limits::min(), Limits::max()});
  w.Push(std::vector<T>(3, 1));
  EXPECT_EQ(w.Pull<T>(), (std::vector<T>{Limits::max() - 1, Limits::min() + 1, Limits::min()}));
  w.Assign(std::vector<T>(3, Limits::max() - 4));
  EXPECT_EQ(w.Pull<T>(), std::vector<T>(3, Limits::max() - 4));
}

TEST_F(TensorTest, IntegersAreStoredAndAddedExactly) {
  ExpectExactIntegers<int32_t>(client_);
  ExpectExactIntegers<uint32_t>(client_);
  ExpectExactIntegers<int64_t>(client_);
  ExpectExactIntegers<uint64_t>(client_);
}

// Rows of 300 doubles do not divide a block, which matters to RowwiseAdagrad.
TEST_F(TensorTest, EveryOptimizerMatchesItsReferenceAcrossBlocks) {
  constexpr int64_t kRows = 250;
  constexpr int64_t kWidth = 300;
  Random random(1);
  for (const auto& [name, optimizer] : EveryOptimizer()) {
    std::vector<double> values(kRows * kWidth, 0.25);
    const Tensor w = client_.OpenTensor(name, {values, Shape{kRows, kWidth}}, optimizer);
    std::vector<ReferenceRow> rows(kRows, {optimizer, std::vector<double>(kWidth, 0.25)});
    for (ReferenceRow& row : rows) row.TakeAsAssigned();
    for (uint64_t t = 1; t <= 3; ++t) {
      for (double& g : values) g = 2 * random.Unit() - 1;
      for (int64_t row = 0; row < kRows; ++row) {
        rows[row].Step({values.begin() + row * kWidth, values.begin() + (row + 1) * kWidth}, t);
      }
      w.PushPull(values, values);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_NEAR(values[i], rows[i / kWidth].weights()[i % kWidth], 1e-12) << name << " at " << i;
    }
  }
}

TEST_F(TensorTest, ScheduleRunsOnTheServersAndCanBeReplaced) {
  const Tensor w = client_.OpenTensor("w", Floats{0}, SGD{.lr = {{0, 1}, {2, 5}}});
  const Tensor same = cluster_.Connect().OpenTensor("w", Floats{99}, SGD{.lr = {{0, 1}, {2, 5}}});
  w.Push(Floats{-1});
  same.Push(Floats{-1});
  EXPECT_EQ(w.Pull(), Floats{1 + 3}) << "the stored values are kept";
  same.SetLr({{2, 10}, {3, 20}});
  w.Push(Floats{-1});
  EXPECT_EQ(w.Pull(), Floats{4 + 10}) << "the step count carries on";
}

TEST_F(TensorTest, ManyTravelInOneCall) {
  std::vector<Floats> values;
  Gradients gradients;
  Outputs outputs;
  values.reserve(1500);
  for (size_t i = 0; i < values.capacity(); ++i) {
    Floats& own = values.emplace_back(1 + i % 7, static_cast<float>(i));
    const Tensor w = client_.OpenTensor("w" + std::to_string(i), own, SGD{.lr = 2.0});
    gradients.emplace_back(w, own);
    outputs.emplace_back(w, own);
  }
  client_.PushPull(gradients, outputs);
  for (size_t i = 0; i < values.size(); ++i)
    ASSERT_EQ(values[i], Floats(1 + i % 7, -static_cast<float>(i)));
}

TEST_F(TensorTest, WrongArgumentsAreRefusedGivingBothSides) {
  const Floats six(6, 1);
  const Tensor w = client_.OpenTensor("w", {six, Shape{2, 3}}, SGD{.lr = 1.0});
  const Tensor frozen = client_.OpenTensor("frozen", six);
  Floats five(5);
  EXPECT_TRUE(FailsWith({"push to \"w\"", "(3, 2)", "(2, 3)"}, [&] {
    w.Push({six, Shape{3, 2}});
  }));
  EXPECT_TRUE(FailsWith({"pull from \"w\"", "5 elements", "(2, 3)"}, [&] { w.Pull(five); }));
  EXPECT_TRUE(FailsWith({"assign to \"w\"", "5 elements"}, [&] { w.Assign({five, Shape{2, 3}}); }));
  EXPECT_TRUE(FailsWith({"float64", "float32"}, [&] { w.Push(std::vector<double>(6)); }));
  EXPECT_TRUE(FailsWith({"\"frozen\"", "no optimizer"}, [&] { frozen.Push(six); }));
  EXPECT_TRUE(FailsWith({"\"w\"", "twice"}, [&] { client_.Push({{w, six}, {w, six}}); }));
  EXPECT_TRUE(FailsWith({"another client"}, [&] { cluster_.Connect().Push({{w, six}}); }));
  EXPECT_TRUE(FailsWith({"no tensor named \"v\""}, [&] { client_.GetTensor("v"); }));
  EXPECT_TRUE(FailsWith({"as a table", "(2, 3)"}, [&] { client_.GetTable("w"); }));
  EXPECT_TRUE(FailsWith({"(2, 3)", "(6,)"}, [&] { client_.OpenTensor("w", six, SGD{}); }));
  EXPECT_TRUE(FailsWith({"SGD", "Adam"}, [&] {
    client_.OpenTensor("w", {six, Shape{2, 3}}, Adam{});
  }));
  EXPECT_TRUE(FailsWith({"Adam", "int32"},
                        [&] { client_.OpenTensor("i", std::vector<int32_t>(1), Adam{}); }));
  EXPECT_TRUE(FailsWith({"(7,)", "28", "24"}, [&] { client_.OpenTensor("x", {six, Shape{7}}); }));
  EXPECT_TRUE(FailsWith({"negative"}, [&] { client_.OpenTensor("x", {six, Shape{-6}}); }));
  EXPECT_TRUE(FailsWith({"name"}, [&] { client_.OpenTensor("", six); }));

  w.Push(six);
  EXPECT_EQ(w.Pull(), Floats(6, 0)) << "the client is still usable, and only this push counted";
}

TEST_F(TensorTest, ANonFiniteGradientStopsTheWholePush) {
  const Floats ones(200'000, 1);
  const Tensor good = client_.OpenTensor("good", ones, SGD{});
  const Tensor bad = client_.OpenTensor("bad", ones, SGD{});
  for (const float poison : {NAN, INFINITY, -INFINITY}) {
    Floats gradient = ones;
    gradient.back() = poison;
    EXPECT_TRUE(FailsWith({"\"bad\"", "NaN or an infinity"}, [&] {
      client_.Push({{good, ones}, {bad, gradient}});
    }));
  }
  EXPECT_TRUE(good.Pull() == ones);
  EXPECT_TRUE(bad.Pull() == ones);

  const Tensor unchecked =
      cluster_.Connect({.check_finite = false}).OpenTensor("u", Floats{0}, SGD{});
  unchecked.Push(Floats{NAN});
  EXPECT_TRUE(std::isnan(unchecked.Pull()[0]));
}

}  // namespace
}  // namespace gradwell
