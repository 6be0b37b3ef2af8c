#include "calls/distinct_ids.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/random.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

TEST(DistinctIds, AreOrderedByShardAndThenByFirstAppearance) {
  DistinctIds distinct;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto shards = static_cast<uint32_t>(1 + random.Below(70));
    const uint64_t range = 1 + random.Below(500);
    std::vector<uint64_t> all(random.Below(400));
    for (uint64_t& id : all) id = random.Below(range) - 2;
    const size_t cut = random.Below(all.size() + 1);
    const std::vector<IdList> lists = {{std::span(all).first(cut), 0},
                                       {std::span(all).subspan(cut)}};
    const auto is_padding = [&](size_t i) { return i < cut && all[i] == 0; };

    std::vector<uint64_t> expected;
    for (size_t i = 0; i < all.size(); ++i) {
      if (!is_padding(i) && std::ranges::count(expected, all[i]) == 0) expected.push_back(all[i]);
    }
    std::ranges::stable_sort(expected, {}, [&](uint64_t id) { return ShardOfRow(id, shards); });
    distinct.Assign(lists, shards);
    ASSERT_TRUE(std::ranges::equal(distinct.ids(), expected));
    for (size_t i = 0; i < all.size(); ++i) {
      const size_t place = distinct.places()[i];
      if (is_padding(i)) {
        ASSERT_EQ(place, expected.size());
        continue;
      }
      ASSERT_EQ(expected.at(place), all[i]);
      const ShardId shard = ShardOfRow(all[i], shards);
      ASSERT_LT(place - distinct.RangeOf(shard).first, distinct.RangeOf(shard).count);
    }
    ASSERT_TRUE(distinct.Matches(lists));
    if (all.empty()) continue;
    ++all[random.Below(all.size())];
    ASSERT_FALSE(distinct.Matches(lists));
  }
}

}  // namespace
}  // namespace gradwell
