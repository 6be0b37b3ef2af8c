#include <gtest/gtest.h>

#include "support/one_shard.h"

namespace gradwell {
namespace {

Spec Bounded(const Retention& retention) {
  return {.name = "t",
          .is_table = true,
          .shape = {3},
          .rule = Rule::From(Adam{}),
          .retention = retention};
}

TEST(EvictionCheckpointTest, ARestoredShardAdmitsAndEvictsAsTheOriginalDoes) {
  for (const Retention retention :
       {Retention{3}, Retention{1, 12}, Retention{1, 0, 1500}, Retention{2, 30, 900}}) {
    const Spec spec = Bounded(retention);
    OneShard one;
    const auto push = [&](const std::vector<Shard*>& shards) {
      one.updater.Push(spec, shards, 300, 4000);
    };
    one.updater.Declare(spec, {&one.shard});
    for (int i = 0; i < 20; ++i) push({&one.shard});
    for (int round = 0; round < 6; ++round) {
      const uint64_t digest = one.shard.Digest();
      int chunks = 0;
      const std::string path = one.Write(round > 0,
                                         [&] {
                                           if (chunks++ < 2) push({&one.shard});
                                         })
                                   .path;
      EXPECT_EQ(one.Load(path)->Digest(), digest);
    }
    const std::unique_ptr<Shard> restored = one.Load(one.Write(true).path);
    EXPECT_GT(one.latest.shards[0].size(), 1U);
    for (int i = 0; i < 30; ++i) push({&one.shard, restored.get()});
    EXPECT_EQ(restored->Digest(), one.shard.Digest());
  }
}

}  // namespace
}  // namespace gradwell
