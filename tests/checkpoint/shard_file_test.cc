// What a checkpoint holds of a shard, and what its reader makes of damage.
#include "checkpoint/shard_file.h"

#include <gtest/gtest.h>

#include "support/expect_error.h"
#include "support/one_shard.h"

namespace gradwell {
namespace {

const Spec table = {.name = "table",
                    .is_table = true,
                    .shape = {3},
                    .rule = Rule::From(Adam{}),
                    .init = RowInit::From(Normal{})};
const Spec tensor = {.name = "tensor", .shape = {70'001}, .rule = Rule::From(Adam{})};
const Spec late = {.name = "late", .is_table = true, .shape = {1}, .rule = Rule::From(Adagrad{})};
const Spec still = {.name = "still", .shape = {400'000}};

TEST(ShardFileTest, HoldsTheMomentOfItsFreezeWhateverIsPushedMeanwhile) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    OneShard one(seed);
    for (const Spec& spec : {table, tensor, still}) one.updater.Declare(spec, {&one.shard});
    std::vector<Spec> specs = {table, table, table, tensor};
    const auto push = [&] {
      one.updater.Push(specs[one.random.Below(specs.size())], {&one.shard}, 300);
    };
    for (int i = 0; i < 40; ++i) push();
    for (int round = 0; round < 6; ++round) {
      const uint64_t digest = one.shard.Digest();
      const Checkpoint& written = one.Write(/*incremental=*/round % 4 != 0, [&] {
        if (round == 1 && specs.size() == 4)
          one.updater.Declare(specs.emplace_back(late), {&one.shard});
        if (one.random.Below(8) == 0) push();
      });
      ASSERT_EQ(written.shards[0].size(), 1U + round % 4);
      ASSERT_EQ(one.Load(written.path)->Digest(), digest) << "seed " << seed << ", round " << round;
      ASSERT_EQ(one.shard.kept_bytes(), 0U);
    }
  }
}

TEST(ShardFileTest, AnIncrementHoldsOnlyWhatChangedUnlessThatIsMostOfIt) {
  OneShard one;
  one.updater.Declare(table, {&one.shard});
  for (int i = 0; i < 300; ++i) one.updater.Push(table, {&one.shard});
  const uint64_t whole = one.Write(false).own_bytes();
  one.updater.Push(table, {&one.shard}, 200);
  EXPECT_LT(one.Write(true).own_bytes(), whole / 50);
  EXPECT_FALSE(one.latest.HasLongHistory());
  while (!one.Write(true).HasLongHistory()) ASSERT_LT(one.latest.shards[0].size(), 20U);

  for (int i = 0; i < 300; ++i) one.updater.Push(table, {&one.shard});
  EXPECT_EQ(one.Write(true).shards[0].size(), 1U);
}

TEST(ShardFileTest, AnAttemptThatFailedCostsTheNextNoChange) {
  OneShard one;
  for (const Spec& spec : {table, still}) one.updater.Declare(spec, {&one.shard});
  one.Write(false);
  one.updater.Push(table, {&one.shard});
  EXPECT_THROW(one.Write(true, [] { throw Error("it fails"); }), Error);
  EXPECT_EQ(one.Load(one.Write(true).path)->Digest(), one.shard.Digest());
}

TEST(ShardFileTest, AParameterThatWasDeclaredAgainDoesNotContinue) {
  OneShard one;
  one.updater.Declare(still, {&one.shard});
  one.updater.Control(wire::DECLARE, table, {&one.shard});
  one.Write(false);
  Spec wider = table;
  wider.shape = {5};
  one.updater.Declare(wider, {&one.shard});
  one.updater.Push(wider, {&one.shard});
  EXPECT_EQ(one.Write(true).shards[0].size(), 2U);
  EXPECT_EQ(one.Load(one.latest.path)->Digest(), one.shard.Digest());
}

TEST(ShardFileTest, EveryFlippedByteAndEveryCutIsFoundAndNamed) {
  OneShard one;
  one.updater.Declare(table, {&one.shard});
  one.updater.Push(table, {&one.shard}, 10);
  const Checkpoint written = one.Write(false);
  for (const std::string& path : {written.shards[0][0].path, written.path + "/manifest.json"}) {
    std::string& contents = one.disk.ContentsOf(path);
    const std::string sound = contents;
    for (size_t i = 0; i < sound.size(); ++i) {
      (contents = sound)[i] ^= 0x10;
      ASSERT_TRUE(FailsWith<Damaged>({path}, [&] { one.Load(written.path); }))
          << "flipped at " << i;
      contents = sound.substr(0, i);
      ASSERT_TRUE(FailsWith<Damaged>({path}, [&] { one.Load(written.path); })) << "cut at " << i;
    }
    contents = sound;
  }
  EXPECT_EQ(one.Load(written.path)->Digest(), one.shard.Digest());
}

TEST(ShardFileTest, AnotherSoundFileInItsPlaceIsFound) {
  OneShard one;
  one.updater.Declare(tensor, {&one.shard});
  one.updater.Push(tensor, {&one.shard});
  const std::string earlier = one.Write(false).shards[0][0].path;
  one.updater.Push(tensor, {&one.shard});
  const std::string later = one.Write(false).shards[0][0].path;
  one.disk.ContentsOf(later) = one.disk.ContentsOf(earlier);
  EXPECT_TRUE(
      FailsWith<Damaged>({later, "not the manifest's"}, [&] { one.Load(one.latest.path); }));
}

}  // namespace
}  // namespace gradwell
