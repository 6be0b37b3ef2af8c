// The master's decisions, with servers that always do as they are told.
#include "master/placer.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/random.h"

namespace gradwell {
namespace {

using Counts = std::vector<int>;

class PlacerTest : public testing::Test {
 protected:
  void Found(uint32_t servers, uint32_t replicas, uint32_t per_host = 1) {
    census_ = {.shards = 64, .replicas = replicas, .lease = Seconds(5), .steady = true};
    placement_ = {};
    per_host_ = per_host;
    Resize(servers);
    census_.used = true;
    transfers_ = 0;
  }

  void Resize(uint32_t servers) {
    census_.desired_servers = servers;
    census_.serving.clear();
    census_.leaving.clear();
    for (uint64_t i = 1; i <= 20; ++i) {
      if (i <= servers)
        census_.serving.push_back({Incarnation{i}, "", std::to_string((i - 1) / per_host_), 3});
      if (i > servers) census_.leaving.insert(Incarnation{i});
    }
    Settle();
    now_ += std::chrono::seconds(7);
    Settle();
  }

  void Unlist(uint64_t server) {
    std::erase_if(census_.serving,
                  [&](const Node& node) { return Number(node.incarnation) == server; });
  }

  void Silence(uint64_t server, double seconds) {
    ServerHealth& health = census_.health[Incarnation{server}];
    health.since_answer = health.silence = Seconds(seconds);
  }

  bool Step() {
    const std::optional<Placement> next = placer_.Next(placement_, census_, now_);
    if (next) placement_ = Placement::Decode(next->Encode());
    return next.has_value();
  }

  void Tell(wire::Fact::Kind kind, uint32_t shard, Incarnation from) {
    wire::Fact& fact = census_.facts.emplace_back();
    fact.set_kind(kind);
    fact.set_shard(shard);
    fact.set_epoch(Number(placement_.chains[shard].epoch));
    fact.set_server(Number(from));
  }

  void Settle() {
    for (int round = 0; Step(); ++round) {
      ASSERT_LT(round, 500);
      census_.facts.clear();
      for (uint32_t shard = 0; shard < census_.shards; ++shard) {
        const Chain& chain = placement_.chains[shard];
        transfers_ += chain.joiner ? 1 : 0;
        if (chain.joiner) Tell(wire::Fact::JOINER_CAUGHT_UP, shard, chain.members.back().server);
        if (chain.next_head) Tell(wire::Fact::DRAINED, shard, chain.members.front().server);
      }
    }
  }

  // For each server that has any, in ascending order.
  Counts Tally(bool only_heads = false) const {
    std::map<Incarnation, int> tally;
    for (const Chain& chain : placement_.chains) {
      for (const Copy& copy : chain.members)
        tally[copy.server] += !only_heads || copy == chain.members[0] ? 1 : 0;
    }
    Counts counts;
    for (const auto& [server, count] : tally) counts.push_back(count);
    std::sort(counts.begin(), counts.end());
    return counts;
  }

  Placer placer_{{.time_for_proof = {}, .lost_after = Seconds(100)}};
  Census census_;
  Placement placement_;
  Clock::time_point now_;
  uint32_t per_host_ = 1;
  int transfers_ = 0;
};

TEST_F(PlacerTest, ResizingMovesAsFewCopiesAsCanBe) {
  Found(2, 2);
  EXPECT_EQ(Tally(true), (Counts{32, 32}));
  Resize(5);
  EXPECT_EQ(Tally(), (Counts{25, 25, 26, 26, 26}));
  EXPECT_EQ(std::exchange(transfers_, 0), 25 + 25 + 26);
  Resize(2);
  EXPECT_EQ(Tally(), (Counts{64, 64}));
  EXPECT_EQ(transfers_, 25 + 25 + 26);
}

TEST_F(PlacerTest, AnySizesEndWithAllCopiesEvenlySpread) {
  Random random(1);
  for (uint32_t trial = 0; trial < 9; ++trial) {
    const uint32_t replicas = 1 + trial % 3;
    Found(1 + random.Below(12), replicas);
    for (int change = 0; change < 4; ++change) {
      const uint32_t servers = 1 + random.Below(12);
      Resize(servers);
      const Counts copies = Tally();
      ASSERT_EQ(copies.size(), servers);
      EXPECT_LE(copies.back() - copies.front(), 1);
      EXPECT_LE(Tally(true).back() - Tally(true).front(), 2);
      for (const Chain& chain : placement_.chains)
        ASSERT_EQ(chain.members.size(), std::min(replicas, servers));
    }
  }
}

TEST_F(PlacerTest, CopiesGoToDifferentHostsAsSoonAsThereAreAny) {
  Found(2, 2, /*per_host=*/2);
  Resize(4);
  EXPECT_EQ(Tally(), (Counts{32, 32, 32, 32}));
  for (const Chain& chain : placement_.chains) {
    EXPECT_NE(placement_.Find(chain.members[0].server)->host,
              placement_.Find(chain.members[1].server)->host);
  }
}

TEST_F(PlacerTest, ASilentServerIsRemovedOnlyWhenTheStoreIsSteadyAndADeadOneAtOnce) {
  Found(3, 2);
  census_.steady = false;
  Unlist(1);
  EXPECT_FALSE(Step());
  census_.dead = {Incarnation{1}};
  Settle();
  EXPECT_EQ(Tally(), (Counts{64, 64}));
  census_.steady = true;
  Unlist(2);
  Settle();
  EXPECT_EQ(Tally(), Counts{64});
}

TEST_F(PlacerTest, TheLastCopiesOutlastSilenceAndAreNeverReplacedByEmptyOnes) {
  Found(2, 2);
  Unlist(1);
  Unlist(2);
  census_.serving = {{Incarnation{31}}, {Incarnation{32}}};
  EXPECT_FALSE(Step());
  now_ += std::chrono::seconds(99);
  census_.dead = {Incarnation{1}};
  Settle();
  EXPECT_EQ(Tally(), Counts{64});
  now_ += std::chrono::seconds(2);
  Settle();
  EXPECT_EQ(Tally(), Counts{});
}

TEST_F(PlacerTest, ALastCopyThatRefusesConnectionsIsKeptWhileItsLeaseLasts) {
  Found(1, 1);
  census_.dead = {Incarnation{1}};
  EXPECT_FALSE(Step());
  Unlist(1);
  Step();
  EXPECT_EQ(Tally(), Counts{});
}

TEST_F(PlacerTest, ALeavingServerStaysUntilTheOtherCopyIsSureToBeAlive) {
  Found(2, 2);
  Unlist(1);
  census_.leaving.insert(Incarnation{1});
  EXPECT_FALSE(Step());
  Unlist(2);
  now_ += std::chrono::seconds(7);
  Settle();
  EXPECT_EQ(Number(placement_.nodes.at(0).incarnation), 1U);
}

TEST_F(PlacerTest, OnlyAHeadThatMayBeAliveCountsAsDeposed) {
  const auto any_is_deposed = [&] {
    return std::ranges::count(placement_.chains, Epoch{}, &Chain::deposed) < census_.shards;
  };
  placer_ = Placer({});
  Found(3, 3);
  Unlist(1);
  EXPECT_FALSE(Step());
  census_.dead.insert(Incarnation{1});
  EXPECT_TRUE(Step());
  EXPECT_FALSE(any_is_deposed());

  census_.health[Incarnation{2}] = {.is_prompt = false, .is_suspect = true};
  EXPECT_TRUE(Step());
  EXPECT_TRUE(any_is_deposed());
}

TEST_F(PlacerTest, ASuspectIsWaitedForUntilItAnswersOrALeaseHasPassed) {
  Found(3, 2);
  const Chain before = placement_.chains[0];
  const Copy slow = before.members[1];
  for (const bool answers : {true, false}) {
    census_.health[slow.server] = {.is_prompt = false, .is_suspect = true};
    Settle();
    EXPECT_EQ(placement_.chains[0].absentee, slow);
    EXPECT_EQ(transfers_, 0);
    answers ? void(census_.health.clear()) : Silence(Number(slow.server), 5.1);
    Settle();
    EXPECT_EQ(placement_.chains[0].members.size(), 2U);
    EXPECT_EQ(placement_.chains[0].HasMember(slow.server), answers);
    transfers_ = 0;
  }
}

TEST_F(PlacerTest, ASuspectIsNotWaitedForByAChainThatHasAllItsCopiesWithoutIt) {
  Found(3, 2);
  Chain& chain = placement_.chains[0];
  const Incarnation third{6 - Number(chain.members[0].server) - Number(chain.members[1].server)};
  chain.members.push_back({third});
  chain.leaver = chain.members[0].server;
  chain.next_head = chain.members[1].server;
  census_.health[third] = {.is_prompt = false, .is_suspect = true};
  Settle();
  census_.health.clear();
  Settle();
  EXPECT_EQ(placement_.chains[0].members.size(), 2U);
}

TEST_F(PlacerTest, AFactCountsOnlyInItsOwnEpoch) {
  Found(3, 3);
  census_.serving.push_back({Incarnation{31}});
  Step();
  const Chain before = placement_.chains[0];
  ASSERT_TRUE(before.joiner);
  Tell(wire::Fact::JOINER_CAUGHT_UP, 0, before.members.back().server);
  census_.dead = {before.members[0].server};
  Step();
  Step();
  EXPECT_FALSE(placement_.chains[0].HasMember(Incarnation{31}));
}

TEST_F(PlacerTest, AServerThatCannotFollowIsLeftAloneForAWhile) {
  Found(2, 2);
  const Copy tail = placement_.chains[0].members[1];
  Tell(wire::Fact::CANNOT_APPLY, 0, tail.server);
  Step();
  EXPECT_FALSE(placement_.chains[0].Uses(tail.server));
  now_ += std::chrono::seconds(6);
  census_.facts.clear();
  Settle();
  EXPECT_EQ(Tally(), (Counts{64, 64}));
}

TEST_F(PlacerTest, AServerThatKeepsItsLeaseButDoesNotAnswerLosesItsShardsUntilItDoes) {
  Found(3, 2);
  Silence(1, 4.9);
  EXPECT_FALSE(Step());
  Silence(1, 5.1);
  Settle();
  EXPECT_EQ(placement_.Find(Incarnation{1}), nullptr);
  EXPECT_EQ(Tally(), (Counts{64, 64}));
  census_.health.clear();
  Settle();
  EXPECT_EQ(Tally(), (Counts{42, 43, 43}));
}

TEST_F(PlacerTest, AServerThatBlamesOneHealthySuccessorAfterAnotherIsItselfRemoved) {
  Found(3, 3);
  const std::vector<Copy> members = placement_.chains[0].members;
  for (int accusation = 0; accusation < 2; ++accusation) {
    Tell(wire::Fact::SUCCESSOR_STUCK, 0, members[0].server);
    Step();
  }
  EXPECT_EQ(placement_.chains[0].members, std::vector{members[2]});
}

TEST_F(PlacerTest, AMasterThatIsCutOffRemovesNobody) {
  Found(2, 2);
  for (const double silence : {5.1, 1000.0}) {
    Silence(1, silence);
    Silence(2, silence - 1);
    EXPECT_FALSE(Step());
  }
}

TEST_F(PlacerTest, ALastCopyThatDoesNotAnswerIsKeptUntilItCountsAsLost) {
  Found(2, 1);
  Silence(1, 99);
  EXPECT_FALSE(Step());
  Silence(1, 101);
  Step();
  EXPECT_TRUE(placement_.FirstLost());
}

TEST_F(PlacerTest, HeadsLeaveAServerWhoseDiskIsStuck) {
  Found(2, 2);
  census_.health[Incarnation{1}].cannot_write = true;
  Settle();
  EXPECT_EQ(Tally(true), (Counts{0, 64}));
  EXPECT_EQ(placement_.chains[0].members[0].server, Incarnation{2});
}

TEST_F(PlacerTest, AnyMemberMakesRoomForItsChainsMissingCopy) {
  Found(4, 3);
  census_.shards = 4;
  placement_.chains.clear();
  // Each server has room for three copies. Only the fourth has two, and it has the short chain's.
  for (const Counts& servers : std::vector<Counts>{{1, 2, 3}, {2, 4}, {4, 3, 1}, {3, 1, 2}}) {
    census_.shard_bytes[placement_.chains.size()] = 100;
    Chain& chain = placement_.chains.emplace_back();
    for (const uint64_t server : servers) {
      chain.members.push_back({Incarnation{server}});
      census_.health[Incarnation{server}].memory_limit_bytes = 330;
    }
  }
  Settle();
  EXPECT_EQ(Tally(), (Counts{3, 3, 3, 3}));
}

// Each of three servers has room for 6,000 bytes.
class PlacerMemoryTest : public PlacerTest {
 protected:
  PlacerMemoryTest() {
    Found(3, 2);
    for (uint64_t server = 1; server <= 4; ++server)
      census_.health[Incarnation{server}].memory_limit_bytes = 6000;
    GrowShardsTo(100);
    census_.dead = {Incarnation{3}};
    Settle();
  }

  void GrowShardsTo(uint64_t bytes) {
    for (uint32_t shard = 0; shard < census_.shards; ++shard) census_.shard_bytes[shard] = bytes;
  }
};

TEST_F(PlacerMemoryTest, ARepairLeavesHeadroomAndCountsWhatDoesNotFit) {
  EXPECT_EQ(Tally(), (Counts{51, 51}));
  EXPECT_EQ(placement_.chains_without_room, 128U - 102);

  Unlist(3);
  census_.serving.push_back({Incarnation{4}, "", "3", 3});
  census_.leaving.erase(Incarnation{4});
  Settle();
  EXPECT_EQ(Tally(), (Counts{42, 43, 43}));
  EXPECT_EQ(placement_.chains_without_room, 0U);
}

TEST_F(PlacerMemoryTest, CopiesFromARepairAreGivenBackAsTheModelGrows) {
  GrowShardsTo(120);
  Settle();
  EXPECT_EQ(Tally(), (Counts{46, 46}));
  GrowShardsTo(139);
  Settle();
  EXPECT_EQ(Tally(), (Counts{43, 43}));
  EXPECT_FALSE(placement_.FirstLost());
}

TEST_F(PlacerMemoryTest, AServerThatHasRefusedMemoryGivesBackAllBeyondItsShare) {
  census_.health[Incarnation{1}].lacks_memory = true;
  Step();
  EXPECT_EQ(Tally(), (Counts{43, 51}));
}

TEST_F(PlacerMemoryTest, ARewindPlacesOnlyAsManyCopiesAsFit) {
  census_.generation = Generation{1};
  census_.origin = "/checkpoint";
  Step();
  now_ += std::chrono::seconds(11);
  Step();
  EXPECT_TRUE(placement_.restoring());
  EXPECT_EQ(Tally(), (Counts{32, 32}));
}

}  // namespace
}  // namespace gradwell
