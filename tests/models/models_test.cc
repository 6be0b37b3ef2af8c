#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "models/job.h"
#include "models/metrics.h"
#include "models/scorer.h"

namespace gradwell {
namespace {

void Randomize(BatchParameters& parameters, Random& random) {
  for (auto* values : {&parameters.bias, &parameters.weights, &parameters.factors}) {
    for (float& value : *values) value = static_cast<float>(random.Unit() - 0.5);
  }
}

TEST(ScorerTest, IsTheSumOverPairs) {
  const Schema schema = {.rank = 2};
  FeatureBatch batch;
  batch.AddFeature(10, 1);
  batch.AddFeature(20, 2);
  batch.AddFeature(30, -1);
  batch.EndRow(0);
  const BatchParameters parameters = {{0.5}, {1, 2, 3}, {1, 0, 2, 1, 0, 3}};
  constexpr float kLinear = 0.5 + 1 + 4 - 3;
  constexpr float kPairs = 2 * 2 + 0 * -1 + 3 * -2;
  EXPECT_EQ(Scorer(schema).Score(batch.features(0), parameters)[0], kLinear + kPairs);
}

TEST(ScorerTest, GradientsMatchFiniteDifferences) {
  Random random(1);
  for (const Objective objective :
       {Objective::kBinary, Objective::kMulticlass, Objective::kRegression}) {
    const Schema schema = {.rank = 3, .objective = objective, .classes = {"a", "b", "c"}};
    FeatureBatch batch;
    for (int row = 0; row < 4; ++row) {
      for (int i = 0; i < 3; ++i)
        batch.AddFeature(random.Below(5), static_cast<float>(random.Unit()));
      batch.EndRow(row % 2);
    }
    BatchParameters parameters;
    parameters.Reset(schema, batch);
    BatchParameters gradients = parameters;
    BatchParameters unused = parameters;
    Randomize(parameters, random);
    Scorer scorer(schema);
    scorer.Differentiate(batch, parameters, gradients);
    for (const auto member :
         {&BatchParameters::bias, &BatchParameters::weights, &BatchParameters::factors}) {
      for (size_t i = 0; i < (parameters.*member).size(); ++i) {
        const auto loss_at = [&](float shift) {
          BatchParameters moved = parameters;
          (moved.*member)[i] += shift;
          return scorer.Differentiate(batch, moved, unused);
        };
        EXPECT_NEAR((gradients.*member)[i], (loss_at(0.01F) - loss_at(-0.01F)) / 0.02, 1e-3);
      }
    }
  }
}

TEST(EvaluationTest, AucCountsOrderedPairsAndHalvesTies) {
  Random random(1);
  Evaluation evaluation({});
  std::array<std::vector<float>, 2> scores;
  for (int i = 0; i < 400; ++i) {
    const size_t label = random.Below(2);
    const float score = static_cast<float>(random.Below(40) + 10 * label) / 8 - 3;
    evaluation.Add({&scores[label].emplace_back(score), 1}, static_cast<double>(label));
  }
  double ordered = 0;
  for (const float positive : scores[1]) {
    for (const float negative : scores[0])
      ordered += positive > negative ? 1 : positive == negative ? 0.5 : 0;
  }
  EXPECT_DOUBLE_EQ(evaluation.Metrics()[0].value,
                   ordered / static_cast<double>(scores[0].size() * scores[1].size()));
}

TEST(HoldoutTest, TakesTheExactShareAndFollowsNoPattern) {
  for (const double fraction : {0.2, 0.1, 0.37, 0.9}) {
    std::array<double, 10> held{};
    for (uint64_t row = 0; row < 100'000; ++row)
      held[row % 10] += Holdout{fraction, 1}.Contains(row) ? 1 : 0;
    double total = 0;
    for (const double count : held) total += count;
    EXPECT_NEAR(total, 100'000 * fraction, 1);
    if (fraction < 0.5) {
      EXPECT_GT(*std::min_element(held.begin(), held.end()), 9'000 * fraction);
    }
  }
}

}  // namespace
}  // namespace gradwell
