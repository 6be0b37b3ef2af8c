#include "data/round_plan.h"

#include <gtest/gtest.h>

#include "base/permutation.h"
#include "base/random.h"

namespace gradwell {
namespace {

using Batches = std::vector<std::pair<uint64_t, uint64_t>>;

Manifest RandomManifest(uint64_t seed) {
  Random random(seed);
  const Pacing pacing = Pacing::Of(Consistency::kSync, 1 + random.Below(9), 0);
  Manifest manifest = {.batching = {1 + random.Below(8), 3, random.Below(3) != 0, seed,
                                    random.Below(3) == 0, random.Below(4), pacing}};
  for (uint64_t count = random.Below(12); count > 0; --count)
    manifest.rows += manifest.ranges.emplace_back(RowRange{"", random.Below(40)}).rows;
  if (!manifest.ranges.empty()) manifest.rows += manifest.ranges.emplace_back(RowRange{"", 8}).rows;
  if (manifest.ranges.empty()) manifest.rows = 8 + random.Below(500);
  ChooseTaskSize(manifest);
  return manifest;
}

Batches EndToEnd(const TaskPlan& tasks, uint32_t pass) {
  Batches batches;
  for (uint64_t task = pass * tasks.tasks(); task < (pass + 1) * tasks.tasks(); ++task) {
    for (uint64_t number = 1; number <= tasks.At(task).batches; ++number)
      batches.emplace_back(task, number);
  }
  return batches;
}

Batches StripeByStripe(RoundPlan& plan, uint32_t pass) {
  const RoundGrid& grid = plan.grid();
  std::vector<Batches> stripes(plan.stripes());
  for (uint64_t round = pass * grid.rounds_per_pass(); round < (pass + 1) * grid.rounds_per_pass();
       ++round) {
    for (uint32_t slot = 0; slot < grid.SlotsIn(round); ++slot) {
      const RoundPlan::Source source = plan.SourceOf(grid.FirstOf(round) + slot);
      stripes.at(source.stripe).emplace_back(source.task, source.number);
    }
  }
  Batches batches;
  for (const Batches& stripe : stripes) batches.insert(batches.end(), stripe.begin(), stripe.end());
  return batches;
}

TEST(RoundPlanTest, ThePassesStripesAreItsTasksEndToEnd) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    const Manifest manifest = RandomManifest(seed);
    const TaskPlan tasks(manifest);
    RoundPlan plan(manifest, tasks);
    for (const uint32_t pass : {2, 0, 1})
      ASSERT_EQ(StripeByStripe(plan, pass), EndToEnd(tasks, pass)) << "seed " << seed;
  }
}

TEST(RoundPlanTest, APermutationCanBeUndone) {
  for (const uint64_t size : {1, 2, 5, 64, 1000}) {
    const Permutation order(size, size);
    for (uint64_t i = 0; i < size; ++i) ASSERT_EQ(order.PositionOf(order[i]), i);
  }
}

}  // namespace
}  // namespace gradwell
