// A reactor's side of a checkpoint, with no disk or network.
#include "chain/shard_snapshots.h"

#include <gtest/gtest.h>

#include "chain/shard_set.h"
#include "support/updater.h"

namespace gradwell {
namespace {

constexpr FileId kFile{7};

class ShardSnapshotsTest : public testing::Test {
 protected:
  ShardSnapshotsTest() {
    Follow({Copy()});
    updater_.Declare(spec_, {shards_.At(0).shard()});
    wire::CheckpointCommands commands;
    commands.set_tenure(2);
    commands.add_commands()->set_file(Number(kFile));
    snapshots_.Obey(commands);
  }

  void Follow(const std::vector<Copy>& members) {
    shards_.Follow({{.epoch = Epoch{++epoch_}, .members = members}});
  }
  void Push() { updater_.Push(spec_, {shards_.At(0).shard()}); }
  void WriteAll() {
    while (snapshots_.Next(kFile, chunk_, bytes_)) {
    }
    snapshots_.OnWritten(kFile, 1, 1);
  }
  wire::SnapshotReport::Outcome Outcome() const {
    const wire::ServerStatus status = shards_.Status();
    return status.reports().empty() ? wire::SnapshotReport::UNSPECIFIED
                                    : status.reports(0).outcome();
  }

  const Spec spec_ = {.name = "w", .shape = {100}, .rule = Rule::From(SGD{})};
  MemoryPool pool_;
  ShardSet shards_{1, Copy(), pool_, {.lease = Seconds(1), .max_kept_bytes = 1}};
  ShardSnapshots& snapshots_ = shards_.snapshots();
  Updater updater_;
  uint64_t epoch_ = 0;
  wire::Chunk chunk_;
  Buffer bytes_;
};

TEST_F(ShardSnapshotsTest, AFileIsNotReportedUntilTheChainHasAllThatItHolds) {
  Follow({Copy(), {Incarnation{2}}});
  ASSERT_EQ(snapshots_.Start({}).size(), 1U);
  WriteAll();
  EXPECT_EQ(Outcome(), wire::SnapshotReport::UNSPECIFIED);
  Follow({Copy()});
  EXPECT_EQ(Outcome(), wire::SnapshotReport::WRITTEN);
}

TEST_F(ShardSnapshotsTest, AHeadThatIsReplacedStopsAndSaysSo) {
  snapshots_.Start({});
  Follow({{Incarnation{2}}});
  EXPECT_FALSE(snapshots_.Next(kFile, chunk_, bytes_));
  EXPECT_EQ(Outcome(), wire::SnapshotReport::VOID);
}

TEST_F(ShardSnapshotsTest, WritesWaitForASlowDiskButNotForOneThatHangs) {
  snapshots_.Start({});
  Push();
  EXPECT_FALSE(snapshots_.HasRoom(0));
  snapshots_.Tick(Seconds(0.9));
  EXPECT_EQ(Outcome(), wire::SnapshotReport::UNSPECIFIED);
  snapshots_.Tick(Seconds(0.2));
  EXPECT_EQ(Outcome(), wire::SnapshotReport::FAILED);
  EXPECT_TRUE(snapshots_.HasRoom(0));
}

TEST_F(ShardSnapshotsTest, OnlyTheLatestMasterCanWithdrawAnOrder) {
  snapshots_.Start({});
  wire::CheckpointCommands none;
  none.set_tenure(1);
  snapshots_.Obey(none);
  EXPECT_TRUE(snapshots_.Next(kFile, chunk_, bytes_));
  none.set_tenure(3);
  snapshots_.Obey(none);
  EXPECT_FALSE(snapshots_.Next(kFile, chunk_, bytes_));
  Push();
  EXPECT_EQ(shards_.At(0).shard()->kept_bytes(), 0U);
}

TEST_F(ShardSnapshotsTest, OrdersThatArriveLateNeitherWithdrawNorRepeatASnapshot) {
  const auto obey = [this](uint64_t sequence, bool wants_file) {
    wire::CheckpointCommands commands;
    commands.set_tenure(2);
    commands.set_sequence(sequence);
    if (wants_file) commands.add_commands()->set_file(Number(kFile));
    snapshots_.Obey(commands);
  };
  obey(2, true);
  obey(1, false);
  EXPECT_EQ(snapshots_.Start({}).size(), 1U);
  WriteAll();
  obey(3, false);
  obey(2, true);
  EXPECT_TRUE(snapshots_.Start({}).empty());
}

TEST_F(ShardSnapshotsTest, ADiskThatHangsFailsItsFileAndLaterOnesUntilItAnswers) {
  snapshots_.Start({});
  for (int chunk = 0; chunk < 2; ++chunk) {
    ASSERT_TRUE(snapshots_.Next(kFile, chunk_, bytes_));
    snapshots_.Tick(Seconds(29));
    EXPECT_EQ(Outcome(), wire::SnapshotReport::UNSPECIFIED);
  }
  snapshots_.Tick(Seconds(2));
  EXPECT_EQ(Outcome(), wire::SnapshotReport::FAILED);
  EXPECT_TRUE(shards_.Heartbeat().cannot_write());

  wire::CheckpointCommands again;
  again.set_tenure(3);
  again.add_commands()->set_file(8);
  snapshots_.Obey(again);
  EXPECT_TRUE(snapshots_.Start({}).empty());
  EXPECT_EQ(Outcome(), wire::SnapshotReport::FAILED);

  snapshots_.OnWritten(kFile, 1, 1);
  EXPECT_FALSE(shards_.Heartbeat().cannot_write());
}

TEST_F(ShardSnapshotsTest, CommitsAreHeldForALeaseAtMost) {
  wire::Request commit;
  commit.add_sections()->add_parts()->set_action(wire::COMMIT);
  EXPECT_TRUE(shards_.HasRoomFor(commit));
  wire::CheckpointCommands commands;
  commands.set_tenure(2);
  commands.set_holds_commits(true);
  for (int repeat = 0; repeat < 2; ++repeat) {
    snapshots_.Obey(commands);
    EXPECT_FALSE(shards_.HasRoomFor(commit));
    snapshots_.Tick(Seconds(0.6));
  }
  EXPECT_TRUE(shards_.HasRoomFor(commit));
}

TEST(ShardSnapshotsUnderALimit, OldValuesAreKeptOnlyInMemoryThatIsFree) {
  const Spec spec = {.name = "w", .shape = {1000}, .rule = Rule::From(SGD{})};
  for (const size_t limit : {8 * kKiB, kMiB}) {
    MemoryPool pool(limit);
    ShardSet shards(1, Copy(), pool);
    shards.Follow({{.epoch = Epoch{1}, .members = {Copy()}}});
    Updater updater;
    updater.Declare(spec, {shards.At(0).shard()});
    wire::CheckpointCommands commands;
    commands.add_commands()->set_file(Number(kFile));
    shards.snapshots().Obey(commands);
    shards.snapshots().Start({});
    updater.Push(spec, {shards.At(0).shard()});
    EXPECT_EQ(shards.snapshots().HasRoom(0), limit == kMiB);
  }
}

}  // namespace
}  // namespace gradwell
