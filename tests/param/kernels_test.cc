#include "param/kernels.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "base/random.h"
#include "support/expect_error.h"
#include "support/instruction_sets.h"
#include "support/reference_optimizer.h"

namespace gradwell {
namespace {

constexpr uint64_t kSteps = 60;

// Trains one record, weights and state, on seeded gradients, which the reference gets too.
template <class T>
std::vector<T> Train(const Optimizer& optimizer, size_t width, ReferenceRow* reference = nullptr) {
  const Rule rule = Rule::From(optimizer);
  Random random(width);
  std::vector<T> record(width + rule.StateSize(width, width),
                        static_cast<T>(rule.initial_accumulator));
  for (size_t i = 0; i < width; ++i) record[i] = static_cast<T>(random.Unit() - 0.5);
  if (reference != nullptr) *reference = {optimizer, {record.data(), record.data() + width}};
  for (uint64_t step = 0; step < kSteps; ++step) {
    std::vector<T> gradient(width);
    for (T& g : gradient) g = random.Below(8) == 0 ? 0 : static_cast<T>(random.NormalPair().first);
    T* const start = record.data();
    ApplyStep(Step<T>(rule, step), Records<T>{{&start, 1}, gradient.data(), width, width});
    if (reference != nullptr) reference->Step({gradient.begin(), gradient.end()}, step + 1);
  }
  return record;
}

template <class T>
void ExpectMatchesReference(const Optimizer& optimizer, size_t width, double tolerance) {
  ReferenceRow reference({}, {});
  const std::vector<T> record = Train<T>(optimizer, width, &reference);
  for (size_t i = 0; i < width; ++i) {
    ASSERT_NEAR(record[i], reference.weights()[i], tolerance) << "element " << i << " of " << width;
  }
}

class KernelTest : public testing::TestWithParam<size_t> {
 protected:
  static Optimizer optimizer() { return EveryOptimizer()[GetParam()].optimizer; }
};

TEST_P(KernelTest, MatchesTheReference) {
  for (const size_t width : {1, 3, 16, 37, 100}) {
    ExpectMatchesReference<float>(optimizer(), width, 5e-6);
    ExpectMatchesReference<double>(optimizer(), width, 1e-13);
  }
}

TEST_P(KernelTest, GivesTheSameBitsOnEveryInstructionSet) {
  for (const size_t width : {1, 7, 16, 37, 1001}) {
    const std::vector<float> floats = Train<float>(optimizer(), width);
    const std::vector<double> doubles = Train<double>(optimizer(), width);
    OnEveryTarget([&] {
      EXPECT_TRUE(SameBits(Train<float>(optimizer(), width), floats)) << width;
      EXPECT_TRUE(SameBits(Train<double>(optimizer(), width), doubles)) << width;
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Optimizers, KernelTest, testing::Range<size_t>(0, EveryOptimizer().size()),
                         [](const auto& test) { return EveryOptimizer()[test.param].name; });

template <class T>
void ExpectEveryNonFiniteIsFound() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values(37, Limits::max());
  values[1] = Limits::denorm_min();
  values[2] = Limits::lowest();
  EXPECT_TRUE(AllWithin(values, Limits::max()));
  for (T& value : values) {
    for (const T bad : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}) {
      const T good = std::exchange(value, bad);
      EXPECT_FALSE(AllWithin(values, Limits::max()));
      value = good;
    }
  }
}

TEST(AllWithinTest, FindsABadValueAtEveryPosition) {
  OnEveryTarget(ExpectEveryNonFiniteIsFound<float>);
  OnEveryTarget(ExpectEveryNonFiniteIsFound<double>);
}

TEST(FtrlTest, StaysFiniteWhenItsScheduleReachesZero) {
  for (const float value : Train<float>(Ftrl{.lr = {{0, 0.1}, {5, 0}}, .beta = 0}, 16)) {
    EXPECT_TRUE(std::isfinite(value));
  }
}

TEST(ScheduleTest, IsLinearBetweenPointsAndConstantOutside) {
  const Schedule schedule = {{10, 1.0}, {20, 3.0}, {24, 0.0}};
  EXPECT_EQ(schedule.At(0), 1.0);
  EXPECT_EQ(schedule.At(10), 1.0);
  EXPECT_EQ(schedule.At(15), 2.0);
  EXPECT_EQ(schedule.At(23), 0.75);
  EXPECT_EQ(schedule.At(UINT64_MAX), 0.0);
}

TEST(RuleTest, RefusesSettingsOutOfRange) {
  const auto validate = [](const Optimizer& optimizer) {
    return [optimizer] { Rule::From(optimizer).Validate(); };
  };
  EXPECT_TRUE(FailsWith({"learning rate", "-1"}, [] { Schedule{-1.0}.At(0); }));
  EXPECT_TRUE(FailsWith({"increase"}, [] { Schedule{{5, 0.1}, {5, 0.2}}.At(0); }));
  EXPECT_TRUE(FailsWith({"Adam", "betas"}, validate(Adam{.betas = {0.9, 1}})));
  EXPECT_TRUE(FailsWith({"nesterov"}, validate(SGD{.nesterov = true})));
  EXPECT_TRUE(FailsWith({"rho"}, validate(Adadelta{.rho = 2})));
  EXPECT_TRUE(FailsWith({"eps", "nan"}, validate(Adagrad{.eps = std::nan("")})));
}

TEST(Kernels, RowwiseAdagradGivesTheSameBitsWithAndWithoutItsFastLoop) {
  constexpr size_t kRows = 21;
  for (const size_t width : {1, 7, 32, 45}) {
    Random random(width);
    std::vector<float> start(kRows * (width + 1));
    std::vector<float> gradients(kRows * width);
    for (float& value : start) value = static_cast<float>(random.Unit());
    for (float& value : gradients) value = static_cast<float>(random.NormalPair().first);
    const auto train = [&](double clip_value) {
      const Step<float> step(Rule::From(RowwiseAdagrad{.lr = 0.1, .clip_value = clip_value}), 0);
      std::vector<float> records = start;
      std::vector<float*> rows(kRows);
      for (size_t row = 0; row < kRows; ++row) rows[row] = &records[row * (width + 1)];
      ApplyStep(step, {rows, gradients.data(), width, width});
      return records;
    };
    const std::vector<float> expected = train(1e30);
    OnEveryTarget([&] { EXPECT_TRUE(SameBits(train(0), expected)) << width; });
  }
}

}  // namespace
}  // namespace gradwell
