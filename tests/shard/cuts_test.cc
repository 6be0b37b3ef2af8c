// A lane's side of a checkpoint, with no disk or network.
#include "shard/cuts.h"

#include <gtest/gtest.h>

#include "shard/shard_set.h"
#include "support/updater.h"

namespace gradwell {
namespace {

constexpr FileId kFile{7};

class CutsTest : public testing::Test {
 protected:
  CutsTest() {
    Follow({Copy()});
    updater_.Declare(spec_, {shards_.At(0).shard()});
    wire::Orders orders;
    orders.set_tenure(2);
    orders.add_orders()->set_file(Number(kFile));
    cuts_.Obey(orders);
  }

  void Follow(const std::vector<Copy>& members) {
    shards_.Follow({{.epoch = Epoch{++epoch_}, .members = members}});
  }
  void Push() { updater_.Push(spec_, {shards_.At(0).shard()}); }
  void WriteAll() {
    while (cuts_.Next(kFile, chunk_, bytes_)) {
    }
    cuts_.OnWritten(kFile, 1, 1);
  }
  wire::Report::Outcome Outcome() const {
    const wire::Facts facts = shards_.Facts();
    return facts.reports().empty() ? wire::Report::UNSPECIFIED : facts.reports(0).outcome();
  }

  const Spec spec_ = {.name = "w", .shape = {100}, .rule = Rule::From(SGD{})};
  MemoryPool pool_;
  ShardSet shards_{1, Copy(), pool_, {.lease = Seconds(1), .max_kept_bytes = 1}};
  Cuts& cuts_ = shards_.cuts();
  Updater updater_;
  uint64_t epoch_ = 0;
  wire::Chunk chunk_;
  Buffer bytes_;
};

TEST_F(CutsTest, AFileIsNotReportedUntilTheChainHasAllThatItHolds) {
  Follow({Copy(), {Incarnation{2}}});
  ASSERT_EQ(cuts_.Start({}).size(), 1U);
  WriteAll();
  EXPECT_EQ(Outcome(), wire::Report::UNSPECIFIED);
  Follow({Copy()});
  EXPECT_EQ(Outcome(), wire::Report::WRITTEN);
}

TEST_F(CutsTest, AHeadThatIsReplacedStopsAndSaysSo) {
  cuts_.Start({});
  Follow({{Incarnation{2}}});
  EXPECT_FALSE(cuts_.Next(kFile, chunk_, bytes_));
  EXPECT_EQ(Outcome(), wire::Report::VOID);
}

TEST_F(CutsTest, WritesWaitForASlowDiskButNotForOneThatHangs) {
  cuts_.Start({});
  Push();
  EXPECT_FALSE(cuts_.HasRoom(0));
  cuts_.Tick(Seconds(0.9));
  EXPECT_EQ(Outcome(), wire::Report::UNSPECIFIED);
  cuts_.Tick(Seconds(0.2));
  EXPECT_EQ(Outcome(), wire::Report::FAILED);
  EXPECT_TRUE(cuts_.HasRoom(0));
}

TEST_F(CutsTest, OnlyTheLatestMasterCanWithdrawAnOrder) {
  cuts_.Start({});
  wire::Orders none;
  none.set_tenure(1);
  cuts_.Obey(none);
  EXPECT_TRUE(cuts_.Next(kFile, chunk_, bytes_));
  none.set_tenure(3);
  cuts_.Obey(none);
  EXPECT_FALSE(cuts_.Next(kFile, chunk_, bytes_));
  Push();
  EXPECT_EQ(shards_.At(0).shard()->kept_bytes(), 0U);
}

TEST_F(CutsTest, OrdersThatArriveLateNeitherWithdrawNorRepeatACut) {
  const auto obey = [this](uint64_t sequence, bool wants_file) {
    wire::Orders orders;
    orders.set_tenure(2);
    orders.set_sequence(sequence);
    if (wants_file) orders.add_orders()->set_file(Number(kFile));
    cuts_.Obey(orders);
  };
  obey(2, true);
  obey(1, false);
  EXPECT_EQ(cuts_.Start({}).size(), 1U);
  WriteAll();
  obey(3, false);
  obey(2, true);
  EXPECT_TRUE(cuts_.Start({}).empty());
}

TEST_F(CutsTest, ADiskThatHangsFailsItsFileAndLaterOnesUntilItAnswers) {
  cuts_.Start({});
  for (int chunk = 0; chunk < 2; ++chunk) {
    ASSERT_TRUE(cuts_.Next(kFile, chunk_, bytes_));
    cuts_.Tick(Seconds(29));
    EXPECT_EQ(Outcome(), wire::Report::UNSPECIFIED);
  }
  cuts_.Tick(Seconds(2));
  EXPECT_EQ(Outcome(), wire::Report::FAILED);
  EXPECT_TRUE(shards_.Heartbeat().cannot_write());

  wire::Orders again;
  again.set_tenure(3);
  again.add_orders()->set_file(8);
  cuts_.Obey(again);
  EXPECT_TRUE(cuts_.Start({}).empty());
  EXPECT_EQ(Outcome(), wire::Report::FAILED);

  cuts_.OnWritten(kFile, 1, 1);
  EXPECT_FALSE(shards_.Heartbeat().cannot_write());
}

TEST_F(CutsTest, CommitsAreHeldForALeaseAtMost) {
  wire::Request commit;
  commit.add_sections()->add_parts()->set_action(wire::COMMIT);
  EXPECT_TRUE(shards_.HasRoomFor(commit));
  wire::Orders orders;
  orders.set_tenure(2);
  orders.set_holds_commits(true);
  for (int repeat = 0; repeat < 2; ++repeat) {
    cuts_.Obey(orders);
    EXPECT_FALSE(shards_.HasRoomFor(commit));
    cuts_.Tick(Seconds(0.6));
  }
  EXPECT_TRUE(shards_.HasRoomFor(commit));
}

TEST(CutsUnderALimit, OldValuesAreKeptOnlyInMemoryThatIsFree) {
  const Spec spec = {.name = "w", .shape = {1000}, .rule = Rule::From(SGD{})};
  for (const size_t limit : {8 * kKiB, kMiB}) {
    MemoryPool pool(limit);
    ShardSet shards(1, Copy(), pool);
    shards.Follow({{.epoch = Epoch{1}, .members = {Copy()}}});
    Updater updater;
    updater.Declare(spec, {shards.At(0).shard()});
    wire::Orders orders;
    orders.add_orders()->set_file(Number(kFile));
    shards.cuts().Obey(orders);
    shards.cuts().Start({});
    updater.Push(spec, {shards.At(0).shard()});
    EXPECT_EQ(shards.cuts().HasRoom(0), limit == kMiB);
  }
}

}  // namespace
}  // namespace gradwell
