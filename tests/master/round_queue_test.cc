// The rules of rounds, with no network and a clock that the test moves.
#include "master/round_queue.h"

#include <gtest/gtest.h>

#include "base/log.h"

namespace gradwell {
namespace {

using Answer = wire::TaskAnswer;
using Ordinals = std::vector<int64_t>;

constexpr int64_t kNone = -1;

class RoundQueueTest : public testing::Test {
 protected:
  RoundQueueTest() { SetLogLevel(LogLevel::kError); }
  ~RoundQueueTest() override { SetLogLevel(LogLevel::kInfo); }

  void Open(const Pacing& pacing, uint64_t batches = 100, uint32_t passes = 1) {
    stored_ =
        QueueRecord::Unstarted({{}, DivideUp(batches, pacing.round_size), passes, pacing, batches});
    FailOver();
  }
  void FailOver() { queue_ = Queue::Resume("data", stored_, {}, {}); }
  void Store() {
    stored_ = Decode<QueueRecord>({.value = Encode(queue_->Record())});
    queue_->Stored(stored_);
  }

  void Tell(int trainer, const wire::TrainerNote& note = {}) {
    queue_->Take(TrainerId(trainer), {"host", trainer}, note, now_);
  }
  int64_t Ask(int trainer, const wire::TaskAsk& ask = {}) {
    Tell(trainer);
    answer_ = queue_->Ask(TrainerId(trainer), ask, now_);
    return answer_.kind() == Answer::GRANT ? static_cast<int64_t>(answer_.ordinal()) : kNone;
  }
  int64_t ReadAhead(int trainer) {
    wire::TaskAsk ask;
    ask.set_cannot_wait(true);
    return Ask(trainer, ask);
  }
  Answer::Kind Await(int trainer, uint64_t round) {
    wire::TaskAsk ask;
    ask.set_await(round);
    Ask(trainer, ask);
    return answer_.kind();
  }
  void Done(int trainer, int64_t ordinal) {
    wire::TrainerNote note;
    note.set_done(ordinal);
    Tell(trainer, note);
  }
  Ordinals TrainAllItCan(int trainer, const wire::TaskAsk& ask = {}) {
    Ordinals trained;
    for (int64_t ordinal = 0; (ordinal = Ask(trainer, ask)) != kNone; Done(trainer, ordinal))
      trained.push_back(ordinal);
    return trained;
  }
  void Pass(int seconds) {
    for (int i = 0; i < seconds; ++i) queue_->Tick(now_ += std::chrono::seconds(1));
  }

  std::unique_ptr<Queue> queue_;
  QueueRecord stored_;
  Answer answer_;
  Clock::time_point now_ = Clock::now();
};

TEST_F(RoundQueueTest, OneTrainerDoesItAllInOrderAndThenAppliesTheLastRound) {
  Open({Consistency::kSync, 3}, 4, 2);
  wire::TaskAsk first_pass;
  first_pass.set_pass(0);
  EXPECT_EQ(TrainAllItCan(1, first_pass), Ordinals({0, 1, 2, 3}));
  EXPECT_EQ(answer_.kind(), Answer::ENDED);
  EXPECT_EQ(TrainAllItCan(1), Ordinals({6, 7, 8, 9}));
  EXPECT_EQ(answer_.kind(), Answer::APPLY);
  EXPECT_FALSE(queue_->Record().finished());
  Done(1, 12);
  EXPECT_TRUE(queue_->has_urgent_news());
  Store();
  Ask(1);
  EXPECT_EQ(answer_.kind(), Answer::ENDED);
}

TEST_F(RoundQueueTest, TrainersKeepToTheirSlotsAndASpareWaitsItsTurn) {
  Open({Consistency::kSync, 2});
  for (const int trainer : {1, 2, 3}) Tell(trainer);
  for (int64_t first = 0; first < 6; first += 2) {
    EXPECT_EQ(Ask(2), first + 1);
    EXPECT_EQ(Ask(1), first);
    Done(1, first);
    EXPECT_EQ(Ask(1), kNone);
    Done(2, first + 1);
    EXPECT_EQ(Ask(3), kNone);
  }
  Pass(1);
  EXPECT_EQ(Ask(3), 6);
}

TEST_F(RoundQueueTest, AFastTrainerStopsAtTheBoundAndTheSlowOneIsNamed) {
  Open({Consistency::kSsp, 2, 2});
  EXPECT_EQ(Ask(1), 0);
  EXPECT_EQ(TrainAllItCan(2), Ordinals({1, 3, 5, 2, 4}));
  Store();
  EXPECT_EQ(stored_.waiting_for, std::vector<ProcessName>({{"host", 1}}));
  Done(1, 0);
  EXPECT_EQ(Ask(2), 7);
  EXPECT_EQ(answer_.floor(), 3U);
}

TEST_F(RoundQueueTest, ADeadTrainersBatchIsFreeAtOnceAndASilentOnesSoon) {
  Open({Consistency::kSsp, 2, 0});
  EXPECT_EQ(Ask(1), 0);
  EXPECT_EQ(Ask(2), 1);
  queue_->Leave(TrainerId{1}, "it died");
  EXPECT_EQ(TrainAllItCan(3), Ordinals({0}));
  Pass(3);
  EXPECT_EQ(Ask(3), 1);
}

TEST_F(RoundQueueTest, NoBatchIsEverGivenUp) {
  Open({Consistency::kSync, 2});
  for (int trainer = 0; trainer < 20; ++trainer) {
    ASSERT_EQ(Ask(trainer), 0);
    queue_->Leave(TrainerId(trainer), "it died");
  }
}

TEST_F(RoundQueueTest, WhatWasReadAheadIsRevokedIfNobodyElseCanFinishTheRound) {
  Open({Consistency::kSync, 2});
  EXPECT_EQ(Ask(1), 0);
  EXPECT_EQ(Ask(2), 1);
  EXPECT_EQ(ReadAhead(1), 2);
  Done(1, 0);
  EXPECT_EQ(Await(1, 1), Answer::NOT_YET);
  Tell(3);
  queue_->Leave(TrainerId{2}, "it died");
  EXPECT_EQ(Await(1, 1), Answer::NOT_YET);
  queue_->Leave(TrainerId{3}, "it died");
  EXPECT_EQ(Await(1, 1), Answer::REVOKED);
  Done(4, 1);
  EXPECT_EQ(Await(1, 1), Answer::OPEN);
}

TEST_F(RoundQueueTest, ACheckpointHoldsTheNextRoundBackButNotForEver) {
  Open({Consistency::kSync, 2});
  queue_->HoldRounds(now_ + std::chrono::seconds(2), now_);
  EXPECT_EQ(TrainAllItCan(1), Ordinals({0, 1}));
  EXPECT_EQ(queue_->Record().floor, 0U);
  EXPECT_EQ(Await(1, 0), Answer::NOT_YET);
  Pass(2);
  EXPECT_EQ(Ask(1), 2);
}

TEST_F(RoundQueueTest, ANewMasterLearnsTheRoundFromTrainersOfItsGeneration) {
  Open({Consistency::kSync, 2});
  wire::TrainerNote note;
  note.set_floor(9);
  note.set_generation(1);
  Tell(1, note);
  EXPECT_EQ(queue_->Record().floor, 0U);
  note.set_generation(0);
  note.mutable_progress()->set_ordinal(18);
  Tell(1, note);
  EXPECT_EQ(Ask(2), 19);
}

TEST_F(RoundQueueTest, ATrainerThatOnlySaysItIsAtWorkLosesItsBatchToAnother) {
  Open({Consistency::kSync, 2});
  ASSERT_EQ(Ask(1), 0);
  ASSERT_EQ(TrainAllItCan(2), Ordinals{1});
  wire::TrainerNote heartbeat;
  heartbeat.mutable_progress()->set_ordinal(0);
  int seconds = 0;
  for (; seconds < 20 && Ask(2) != 0; ++seconds) {
    Tell(1, heartbeat);
    Pass(1);
  }
  EXPECT_EQ(seconds, 7);
}

}  // namespace
}  // namespace gradwell
