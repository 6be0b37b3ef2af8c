// What a client sees when a server of a replicated cluster dies.
#include <gtest/gtest.h>

#include <future>
#include <numeric>

#include "client/verify.h"
#include "support/store_cluster.h"

namespace gradwell {
namespace {

// The gradient's memory is overwritten by replies, while other blocks may still have to be resent.
TEST(FailoverTest, LargeUpdatesInPlaceAndListsOfIdsAreExactThroughKills) {
  constexpr size_t kElements = 1'000'000;
  StoreCluster cluster;
  const Client client = cluster.Connect();
  const Tensor tensor = client.OpenTensor("w", std::vector<int64_t>(kElements));
  const Table table = client.OpenTable("rows", 1, SGD{});
  std::vector<int64_t> ids(300'000);
  std::iota(ids.begin(), ids.end(), 0);
  table.Assign(ids, std::vector<float>(ids.size()));

  std::atomic<bool> stopping = false;
  auto pushing = std::async(std::launch::async, [&] {
    for (int64_t step = 1; !stopping || step < 3; ++step) {
      std::vector<int64_t> values(kElements, 1);
      tensor.PushPull(values, values);
      ASSERT_TRUE(values == std::vector<int64_t>(kElements, step));
    }
  });
  auto listing = std::async(std::launch::async, [&] {
    while (!stopping) ASSERT_TRUE(table.ListIds() == ids);
  });
  for (uint32_t kill = 0; kill < 3; ++kill)
    EXPECT_NO_THROW(cluster.KillServerAndAwaitRepair(kill % 2));
  stopping = true;
  pushing.get();
  listing.get();

  const Verification verification = VerifyCopies(client);
  EXPECT_EQ(verification.copies, 128U);
  EXPECT_TRUE(verification.differing.empty());
}

}  // namespace
}  // namespace gradwell
