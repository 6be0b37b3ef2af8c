#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "models/metrics.h"
#include "models/pass_reader.h"
#include "models/scorer.h"
#include "models/survey.h"
#include "support/scratch.h"

namespace gradwell {
namespace {

void Randomize(BatchParameters& parameters, Random& random) {
  for (auto* values : {&parameters.bias, &parameters.weights, &parameters.factors}) {
    for (float& value : *values) value = static_cast<float>(random.Unit() - 0.5);
  }
}

TEST(ScorerTest, IsTheSumOverPairs) {
  const Schema schema = {.rank = 2};
  Batch batch;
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
    Batch batch;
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

// Over two windows, and sorted by label.
TEST(ReadPassTest, TrainersShareEveryRowOnceAndNeverSeeARunOfOneLabel) {
  constexpr size_t kRows = 80'000;
  std::string text = "x,label\n";
  for (size_t row = 0; row < kRows; ++row)
    text += std::string(500, 'x') + (row < kRows / 2 ? ",0\n" : ",1\n");
  const Scratch scratch;
  const Holdout holdout = {0.1, 1};
  const Survey survey = SurveyFiles({scratch.Write("sorted.csv", text)}, {.holdout = holdout});
  for (const bool seekable : {true, false}) {
    Job job = {.files = survey.files, .holdout = holdout, .trainer_count = 2};
    if (!seekable) {
      job.files[0].layout.compressed = true;
      job.files[0].slices.clear();
    }
    std::vector<int> visits(kRows);
    size_t longest_run = 0;
    for (uint32_t trainer = 0; trainer < job.trainer_count; ++trainer) {
      std::string run;
      ReadPass(job, trainer, 0, [&](uint32_t /*file*/, const Record& record) {
        ++visits.at(record.line - 2);
        if (!run.ends_with(record.text.back())) run.clear();
        longest_run = std::max(longest_run, (run += record.text.back()).size());
      });
    }
    for (size_t row = 0; row < kRows; ++row)
      ASSERT_EQ(visits[row], holdout.Contains(row) ? 0 : 1) << row;
    EXPECT_LT(longest_run, 40U);
  }
}

}  // namespace
}  // namespace gradwell
