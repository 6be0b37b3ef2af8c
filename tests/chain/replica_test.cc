// Stories of one chain. The simulator covers their combinations.
#include <gtest/gtest.h>

#include "chain/shard_set.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

using Verdict = Replica::Verdict;

constexpr Copy kFirst = {Incarnation{1}};
constexpr Copy kSecond = {Incarnation{2}};

// A read lease lasts two seconds.
constexpr ChainOptions kOptions = {
    .lease = Seconds(5), .failover = Seconds(4), .max_log_bytes = 4 * kKiB};

class ReplicaTest : public testing::Test {
 protected:
  ReplicaTest() {
    for (ShardSet* each : {&head_, &tail_})
      each->Follow({{.epoch = Epoch{1}, .members = {kFirst, kSecond}}});
    Converse();
  }

  void Converse() {
    StepFrame frame;
    wire::Acks acks;
    while (head_.NextSteps(kSecond, frame)) {
      tail_.OnSteps({}, frame.steps, std::make_shared<Buffer>(), moment_.now);
      if (tail_.NextAcks({}, acks)) head_.OnAcks(acks);
    }
  }

  // Returns the refusal, or nothing.
  std::string Send(ShardSet& to, wire::Action action, uint64_t epoch = 1,
                   const Spec& spec = {.name = "w", .shape = {1}}) {
    wire::Request request;
    request.mutable_task();
    wire::Section& section = *request.add_sections();
    section.set_epoch(epoch);
    section.set_number(wire::IsWrite(action) ? 1 : 0);
    wire::Part& part = *section.add_parts();
    part.set_action(action);
    part.set_reply_bytes(action == wire::COUNT_BATCHES ? 8 : action == wire::PULL ? 4 : 0);
    part.set_parameter(Number(KeyOf(spec.name)));
    part.set_term(1);
    wire::Encode(spec, *part.mutable_spec());
    to.Execute(request, std::make_shared<Buffer>(), answers_, moment_, receipts_);
    return answers_.reply().refusal().message();
  }

  void Pass(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      moment_.now += std::chrono::seconds(1);
      if (hears_store_) moment_.leased_until = moment_.now + std::chrono::seconds(5);
      head_.Tick(moment_);
    }
  }

  MemoryPool pool_;
  MemoryPool small_pool_{kKiB};
  ShardSet head_{1, kFirst, pool_, kOptions};
  ShardSet tail_{1, kSecond, small_pool_, kOptions};
  Moment moment_ = {Clock::time_point(std::chrono::hours(1)),
                    Clock::time_point(std::chrono::hours(2))};
  bool hears_store_ = true;
  Answers answers_;
  ShardSet::Receipts receipts_;
};

TEST_F(ReplicaTest, AnUpdateItsDuplicateAndNewsOfItAllWaitForTheChain) {
  for (const wire::Action action : {wire::NOTHING, wire::NOTHING, wire::COUNT_BATCHES}) {
    EXPECT_EQ(Send(head_, action), "");
    EXPECT_EQ(head_.Check(receipts_), Verdict::kWaiting);
  }
  Converse();
  EXPECT_EQ(head_.Check(receipts_), Verdict::kStable);
}

// Or a head that was replaced could tell a client that its parameter is lost.
TEST_F(ReplicaTest, ARefusalWaitsForTheChainToo) {
  for (const wire::Action action : {wire::PULL, wire::PUSH}) {
    EXPECT_EQ(Send(head_, action), "it does not hold the parameter");
    EXPECT_EQ(head_.Check(receipts_), Verdict::kWaiting);
    Converse();
    EXPECT_EQ(head_.Check(receipts_), Verdict::kStable);
  }
}

TEST_F(ReplicaTest, OnlyThePlacementEndsTheWaitForASuccessor) {
  Send(head_, wire::NOTHING);
  head_.OnDisconnect(kSecond);
  Pass(7);
  EXPECT_EQ(head_.Check(receipts_), Verdict::kWaiting);
  EXPECT_EQ(head_.Status().facts().at(0).kind(), wire::Fact::SUCCESSOR_STUCK);
  head_.Follow({{.epoch = Epoch{2}, .members = {kFirst}}});
  EXPECT_EQ(head_.Check(receipts_), Verdict::kStable);
}

// Its last renewal can come just after the wait began, and its lease then outlasts the wait.
TEST_F(ReplicaTest, AServerThatCannotHearTheStoreEitherBlamesNobody) {
  for (const int seconds_until_deaf : {0, 1, 2}) {
    hears_store_ = true;
    Pass(1);
    Send(head_, wire::NOTHING);
    Pass(seconds_until_deaf);
    hears_store_ = false;
    for (int second = 0; second < 20; ++second) {
      Pass(1);
      ASSERT_TRUE(head_.Status().facts().empty()) << seconds_until_deaf << ", " << second;
    }
    hears_store_ = true;
    Pass(1);
    EXPECT_EQ(head_.Status().facts().at(0).kind(), wire::Fact::SUCCESSOR_STUCK);
    Converse();
  }
}

TEST_F(ReplicaTest, AReplacedHeadGetsNothingAcknowledged) {
  const std::vector<Chain> next = {{.epoch = Epoch{2}, .members = {kSecond}}};
  EXPECT_EQ(Send(tail_, wire::NOTHING), "it is not the shard's head");
  tail_.Follow(next);
  EXPECT_EQ(Send(tail_, wire::NOTHING), "it knows of another placement");
  Send(head_, wire::NOTHING);
  Converse();
  EXPECT_EQ(head_.Check(receipts_), Verdict::kWaiting);
  head_.Follow(next);
  EXPECT_EQ(head_.Check(receipts_), Verdict::kVoid);
  EXPECT_EQ(head_.TakeRetired().size(), 1U);
}

TEST_F(ReplicaTest, APullWaitsForTheChainOnlyWhenTheReadLeaseHasRunOut) {
  const auto pull_waits = [&] {
    EXPECT_EQ(Send(head_, wire::PULL), "");
    return head_.Check(receipts_) == Verdict::kWaiting;
  };
  Send(head_, wire::DECLARE);
  EXPECT_TRUE(pull_waits());
  for (int second = 0; second < 10; ++second) {
    Converse();
    EXPECT_FALSE(pull_waits());
    moment_.now += std::chrono::milliseconds(900);
  }
  Pass(2);
  EXPECT_TRUE(pull_waits());
}

TEST_F(ReplicaTest, ANewHeadWaitsOutTheReadLeaseOfOneThatWasDeposed) {
  Send(head_, wire::NOTHING);
  Converse();
  tail_.Follow({{.epoch = Epoch{2}, .members = {kSecond}, .deposed = Epoch{2}}});
  Pass(2);
  EXPECT_EQ(Send(tail_, wire::NOTHING, 2), "the shard's last head may still be answering");
  Pass(1);
  EXPECT_EQ(Send(tail_, wire::NOTHING, 2), "");
}

TEST_F(ReplicaTest, AHeadThatHasStoodStillTakesNothingUntilAPlacementCouldHaveCome) {
  Pass(1);
  moment_.now += std::chrono::seconds(4);
  EXPECT_EQ(Send(head_, wire::NOTHING), "it may have been replaced");
  Pass(2);
  EXPECT_EQ(Send(head_, wire::NOTHING), "");
}

TEST_F(ReplicaTest, AFullLogPushesBack) {
  wire::Request write;
  write.add_sections()->set_number(1);
  for (int i = 0; i < 4; ++i) {
    EXPECT_TRUE(head_.HasRoomFor(write));
    Send(head_, wire::NOTHING);
  }
  EXPECT_FALSE(head_.HasRoomFor(write));
  Converse();
  EXPECT_TRUE(head_.HasRoomFor(write));
}

TEST_F(ReplicaTest, AReplicaWithNoMemoryAcknowledgesNothingAndSaysSo) {
  EXPECT_EQ(Send(head_, wire::DECLARE, 1, {.name = "large", .shape = {10'000}}), "");
  Converse();
  EXPECT_EQ(head_.Check(receipts_), Verdict::kWaiting);
  EXPECT_EQ(tail_.Status().facts().at(0).kind(), wire::Fact::CANNOT_APPLY);
}

}  // namespace
}  // namespace gradwell
