#include "shard/rounds.h"

#include <gtest/gtest.h>

#include <cfloat>

#include "support/expect_error.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

using Floats = std::vector<float>;

constexpr ParameterKey kKey{1};

// One tensor of one float, on one shard.
class RoundsTest : public testing::Test {
 protected:
  RoundsTest() { Reset(); }

  void Reset(size_t max_staged_bytes = Rounds::kMaxStagedBytes) {
    rounds_ = Rounds(pool_, max_staged_bytes);
    parameters_.clear();
    const Spec spec = {.name = "w", .shape = {1}, .rule = Rule::From(SGD{.lr = 1.0})};
    parameters_.try_emplace(kKey, spec, Term{1}, ShardId{0}, 1, pool_).first->second.Seal();
  }

  void Stage(uint32_t slot, uint32_t slots, std::optional<float> value,
             wire::Action action = wire::PUSH) {
    wire::TaskStream batch;
    batch.mutable_staged()->set_round(rounds_.applied({}));
    batch.mutable_staged()->set_slot(slot);
    batch.mutable_staged()->set_slots(slots);
    wire::Part part;
    part.set_action(action);
    part.set_parameter(Number(kKey));
    if (value) rounds_.Stage(batch, part, BytesOf(*value), parameters_.at(kKey));
    rounds_.NoteWhole(batch);
  }

  float WeightIn(uint64_t number, bool ends = false) {
    wire::Round round;
    round.set_number(number);
    round.set_ends(ends);
    rounds_.Open(round, parameters_);
    wire::Part pull;
    pull.set_action(wire::PULL);
    pull.set_reply_bytes(sizeof(float));
    Answers answers;
    answers.Reset(0);
    parameters_.at(kKey).Read(pull, {}, answers);
    return *static_cast<const float*>(answers.payload().remaining()[0].iov_base);
  }

  MemoryPool pool_;
  HeldParameters parameters_;
  Rounds rounds_{pool_};
};

TEST_F(RoundsTest, AWholeRoundWaitsToBeNamedAndASkippedBatchCountsAsZero) {
  Stage(0, 3, 2);
  Stage(2, 3, 4);
  EXPECT_TRUE(FailsWith({"only 2 batches of round 0"}, [&] { WeightIn(1); }));
  Stage(1, 3, std::nullopt);
  EXPECT_EQ(WeightIn(0), 0);
  EXPECT_TRUE(FailsWith({"round 2 has begun"}, [&] { WeightIn(2); }));
  EXPECT_EQ(WeightIn(1), -2);
  EXPECT_EQ(WeightIn(1), -2);
  EXPECT_EQ(WeightIn(0), -2);
}

TEST_F(RoundsTest, TheSumIsInTheOrderOfTheSlotsWhateverThatOfArrival) {
  const Floats gradients = {1e30F, 7, -1e30F, 4};  // Added in this order, the 7 is lost.
  std::vector<uint32_t> order = {0, 1, 2, 3};
  do {
    Reset();
    for (const uint32_t slot : order) Stage(slot, 4, gradients[slot]);
    ASSERT_EQ(WeightIn(1), -1);
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_F(RoundsTest, TheMeanOfFiniteGradientsIsFinite) {
  for (const uint32_t slot : {0, 1}) Stage(slot, 2, FLT_MAX);
  EXPECT_EQ(WeightIn(1), -FLT_MAX);
}

TEST_F(RoundsTest, TheLastSlotsAssignmentWins) {
  for (const uint32_t slot : {2, 0, 1})
    Stage(slot, 3, 10.0F + static_cast<float>(slot), wire::ASSIGN);
  EXPECT_EQ(WeightIn(1), 12);
}

TEST_F(RoundsTest, WhatIsStagedSurvivesASnapshot) {
  for (uint32_t slot = 0; slot < 99; ++slot) Stage(slot, 100, 100);
  wire::ShardHead head;
  rounds_.Save(head);
  Reset();
  rounds_.Load(head, parameters_);
  EXPECT_TRUE(FailsWith<wire::Refused>({"sync"}, [&] { rounds_.CheckIsFree(kKey); }));
  Stage(99, 100, 100);
  EXPECT_EQ(WeightIn(1, /*ends=*/true), -100);
  EXPECT_NO_THROW(rounds_.CheckIsFree(kKey));

  head.mutable_rounds(0)->mutable_staged(0)->set_input("too long");
  EXPECT_TRUE(FailsWith({"8 bytes"}, [&] { rounds_.Load(head, parameters_); }));
}

TEST_F(RoundsTest, StagedMemoryIsBoundedAndIsUsedAgainInEachRound) {
  Reset(kKiB);
  for (uint64_t round = 1; round < 100; ++round) {
    for (const uint32_t slot : {0, 1}) Stage(slot, 2, 1);
    ASSERT_EQ(WeightIn(round), -static_cast<float>(round));
  }
  EXPECT_TRUE(FailsWith<ResourceExhausted>({"round_size"}, [&] {
    for (uint32_t slot = 0; slot < 100; ++slot) Stage(slot, 100, 1);
  }));
}

TEST_F(RoundsTest, WhatIsStagedCountsAgainstTheMemoryLimitUntilItsDatasetEnds) {
  const size_t before = pool_.used_bytes();
  for (uint32_t slot = 0; slot < 100; ++slot) Stage(slot, 100, -1.0F);
  EXPECT_GE(pool_.used_bytes() - before, 100 * (sizeof(float) + sizeof(StagedWrite)));
  EXPECT_EQ(pool_.used_bytes() - before, rounds_.memory_bytes());
  EXPECT_EQ(WeightIn(1, /*ends=*/true), 1);
  EXPECT_EQ(pool_.used_bytes(), before);
}

}  // namespace
}  // namespace gradwell
