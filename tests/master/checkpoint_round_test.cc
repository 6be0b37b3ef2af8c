#include "master/checkpoint_round.h"

#include <gtest/gtest.h>

namespace gradwell {
namespace {

using State = CheckpointRound::State;
using Shards = std::vector<uint32_t>;

class CheckpointRoundTest : public testing::Test {
 protected:
  CheckpointRoundTest() { round_.Advance(placement_, {}); }

  std::map<uint32_t, wire::SnapshotCommand> Commands() const {
    std::map<uint32_t, wire::SnapshotCommand> by_shard;
    for (const auto& [reactor, commands] : round_.Commands()) {
      for (const wire::SnapshotCommand& command : commands.commands())
        by_shard[command.shard()] = command;
    }
    return by_shard;
  }

  Shards Ordered() const {
    Shards shards;
    for (const auto& [shard, command] : Commands()) shards.push_back(shard);
    return shards;
  }

  void Answer(uint64_t file, wire::SnapshotReport::Outcome outcome = wire::SnapshotReport::WRITTEN,
              uint64_t sealed_term = 5) {
    wire::SnapshotReport report;
    report.set_file(file);
    report.set_outcome(outcome);
    report.set_sealed_term(sealed_term);
    report.set_why("the disk is full");
    report.set_rounds_hash(rounds_hash_);
    round_.Advance(placement_, {report});
  }
  uint64_t FileOf(uint32_t shard) const { return Commands().at(shard).file(); }

  void StartInRounds() {
    wire::Round open;
    open.set_number(3);
    round_ = {"/checkpoint", Generation{}, CheckpointRound::Files(6), 1, {{DatasetId{7}, open}}};
    round_.Advance(placement_, {});
    Answer(FileOf(0), wire::SnapshotReport::FROZEN);
  }

  uint64_t rounds_hash_ = 0;
  Placement placement_ = {.chains = std::vector<Chain>(6, {.members = {{Incarnation{1}}}})};
  CheckpointRound round_{"/checkpoint", Generation{}, CheckpointRound::Files(6), 1};
};

TEST_F(CheckpointRoundTest, TheCatalogueGoesFirstAndThenAFewAtATime) {
  EXPECT_EQ(Ordered(), Shards({0}));
  Answer(FileOf(0));
  EXPECT_EQ(Ordered(), Shards({1, 2, 3}));
  for (uint32_t shard = 1; shard < 6; ++shard) {
    EXPECT_EQ(round_.state(), State::kWriting);
    Answer(FileOf(shard));
  }
  EXPECT_EQ(round_.state(), State::kWritten);
}

TEST_F(CheckpointRoundTest, UnderSyncAllShardsAreFrozenAtOneRoundBeforeTrainingGoesOn) {
  StartInRounds();
  EXPECT_EQ(Ordered(), Shards({0, 1, 2, 3, 4, 5}));
  for (uint32_t shard = 1; shard < 6; ++shard) {
    EXPECT_TRUE(round_.holds_rounds());
    EXPECT_EQ(Commands().at(shard).rounds(0).number(), 3U);
    Answer(FileOf(shard), wire::SnapshotReport::FROZEN);
  }
  EXPECT_FALSE(round_.holds_rounds());
  for (uint32_t shard = 0; shard < 6; ++shard) Answer(FileOf(shard));
  EXPECT_EQ(round_.state(), State::kWritten);
}

TEST_F(CheckpointRoundTest, IsVoidIfItsShardsAreInDifferentRounds) {
  Answer(FileOf(0));
  rounds_hash_ = 1;
  Answer(FileOf(1));
  EXPECT_EQ(round_.state(), State::kVoid);
}

TEST_F(CheckpointRoundTest, UnderSyncIsVoidIfAFrozenShardIsLost) {
  StartInRounds();
  Answer(FileOf(0), wire::SnapshotReport::VOID);
  EXPECT_EQ(round_.state(), State::kVoid);
}

TEST_F(CheckpointRoundTest, IsVoidIfAShardHasAParameterThatTheCatalogueLacks) {
  Answer(FileOf(0));
  Answer(FileOf(1), wire::SnapshotReport::WRITTEN, /*sealed_term=*/6);
  EXPECT_EQ(round_.state(), State::kVoid);
  EXPECT_EQ(Ordered(), Shards());
}

TEST_F(CheckpointRoundTest, IsVoidAfterARewind) {
  placement_.generation = Generation{1};
  Answer(FileOf(0));
  EXPECT_EQ(round_.state(), State::kVoid);
}

TEST_F(CheckpointRoundTest, FollowsTheHeadAndIgnoresTheOneBefore) {
  const uint64_t first = FileOf(0);
  placement_.chains[0].members = {{Incarnation{2}}};
  round_.Advance(placement_, {});
  Answer(first);
  EXPECT_EQ(round_.shards_written(), 0U);
  EXPECT_TRUE(round_.Commands().contains({Incarnation{2}}));

  const uint64_t second = FileOf(0);
  Answer(second, wire::SnapshotReport::VOID);
  EXPECT_NE(FileOf(0), second);
}

TEST_F(CheckpointRoundTest, FailsWithTheServersReason) {
  Answer(FileOf(0), wire::SnapshotReport::FAILED);
  EXPECT_EQ(round_.state(), State::kFailed);
  EXPECT_TRUE(round_.failure().ends_with("the disk is full"));
}

TEST_F(CheckpointRoundTest, AfterACreationTheNextHoldsCommitsUntilAllShardsAreFrozen) {
  const auto holds = [this] { return round_.Commands()[{Incarnation{1}}].holds_commits(); };
  EXPECT_FALSE(holds());
  Answer(FileOf(0));
  Answer(FileOf(1), wire::SnapshotReport::WRITTEN, /*sealed_term=*/6);
  ASSERT_EQ(round_.state(), State::kVoid);

  round_ = {"/checkpoint", Generation{}, CheckpointRound::Files(6), 1, {}, round_.next_commits()};
  round_.Advance(placement_, {});
  EXPECT_TRUE(holds());
  Answer(FileOf(0));
  EXPECT_EQ(Ordered(), (Shards{1, 2, 3, 4, 5}));
  for (uint32_t shard = 1; shard < 6; ++shard) {
    EXPECT_TRUE(holds());
    Answer(FileOf(shard), wire::SnapshotReport::FROZEN);
  }
  EXPECT_FALSE(holds());
}

}  // namespace
}  // namespace gradwell
