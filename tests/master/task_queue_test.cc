// The queue's rules, with no network and a clock that the test moves.
#include "master/task_queue.h"

#include <gtest/gtest.h>

#include "base/log.h"
#include "base/random.h"

namespace gradwell {
namespace {

constexpr int64_t kNotYet = -1;
constexpr int64_t kEnded = -2;

class TaskQueueTest : public testing::Test {
 protected:
  TaskQueueTest() { SetLogLevel(LogLevel::kError); }
  ~TaskQueueTest() override { SetLogLevel(LogLevel::kInfo); }

  void Open(uint64_t tasks, uint32_t passes, QueueOptions options = {}) {
    options_ = options;
    stored_ = {tasks, passes};
    FailOver();
  }
  void FailOver() { queue_.emplace("data", stored_, options_); }
  // Through the stored form, as the next master would read it.
  void Store() {
    stored_ = Decode<QueueRecord>({.value = Encode(queue_->Record())});
    queue_->Stored(stored_);
  }

  int64_t Ask(uint64_t trainer, std::optional<uint32_t> pass = {}, bool cannot_wait = false) {
    wire::TaskAsk ask;
    if (pass) ask.set_pass(*pass);
    ask.set_cannot_wait(cannot_wait);
    answer_ = queue_->Ask(TrainerId{trainer}, ask, now_);
    if (answer_.kind() == wire::TaskAnswer::GRANT) return static_cast<int64_t>(answer_.ordinal());
    return answer_.kind() == wire::TaskAnswer::ENDED ? kEnded : kNotYet;
  }
  void Report(uint64_t trainer, uint64_t ordinal, uint64_t batches) {
    wire::TaskProgress progress;
    progress.set_ordinal(ordinal);
    progress.set_batches(batches);
    progress.set_description("its rows");
    queue_->Progress(TrainerId{trainer}, progress, now_);
  }
  void Tell(const std::function<void(wire::TrainerNote&)>& fill) {
    wire::TrainerNote note;
    fill(note);
    queue_->Take(TrainerId{8}, {}, note, now_);
  }
  void Done(uint64_t ordinal) { queue_->Done(ordinal, now_); }
  void Die(uint64_t trainer) { queue_->Leave(TrainerId{trainer}, "it died"); }
  void FailOnce(int64_t ordinal, uint64_t batches = 0) {
    ASSERT_EQ(Ask(9), ordinal);
    Report(9, ordinal, batches);
    Die(9);
  }
  void Pass(int seconds) {
    for (int i = 0; i < seconds; ++i) queue_->Tick(now_ += std::chrono::seconds(1));
  }

  std::optional<TaskQueue> queue_;
  QueueRecord stored_;
  wire::TaskAnswer answer_;

 private:
  QueueOptions options_;
  Clock::time_point now_;
};

TEST_F(TaskQueueTest, PassesOverlapUnlessABarrierIsAskedFor) {
  Open(2, 2);
  EXPECT_EQ(Ask(1, 0), 0);
  EXPECT_EQ(Ask(2, 1), 1) << "what is left of an earlier pass comes first";
  EXPECT_EQ(Ask(3, 0), kNotYet);
  EXPECT_EQ(Ask(3, 1), kNotYet);
  EXPECT_EQ(Ask(4), 2);
  Done(0);
  Done(1);
  EXPECT_EQ(Ask(3, 0), kEnded);
  EXPECT_EQ(Ask(3, 1), 3);
  EXPECT_EQ(answer_.floor(), 2U);
}

TEST_F(TaskQueueTest, TheEndIsToldOnlyOnceItIsStored) {
  Open(1, 1);
  Done(Ask(1));
  EXPECT_EQ(Ask(1), kNotYet);
  EXPECT_TRUE(queue_->has_urgent_news());
  Store();
  EXPECT_EQ(Ask(1), kEnded);
  EXPECT_FALSE(queue_->has_news());
}

TEST_F(TaskQueueTest, ADeadTrainersLastTaskGoesToAnIdleOne) {
  Open(1, 1);
  EXPECT_EQ(Ask(1), 0);
  EXPECT_EQ(Ask(2), kNotYet);
  Die(1);
  EXPECT_EQ(Ask(2), 0);
}

TEST_F(TaskQueueTest, ASlowTrainerKeepsItsTaskAndAStuckOneLosesIt) {
  Open(100, 1, {.task_timeout = Seconds(10)});
  EXPECT_EQ(Ask(1), 0);
  for (uint64_t batch = 1; batch < 20; ++batch) {
    Pass(9);
    Report(1, 0, batch);
  }
  EXPECT_EQ(Ask(2), 1);
  Done(1);
  Pass(11);
  EXPECT_EQ(Ask(2), 0);
}

TEST_F(TaskQueueTest, IdleTrainersDuplicateStragglersAndNeverTheirOwn) {
  Open(3, 1);
  EXPECT_EQ(Ask(1), 0);
  EXPECT_EQ(Ask(2), 1);
  EXPECT_EQ(Ask(3), 2);
  Pass(1);
  Done(2);
  EXPECT_EQ(Ask(3), kNotYet);
  Pass(2);
  Report(1, 0, 1);
  EXPECT_EQ(Ask(1, {}, true), 1) << "it is silent";
  EXPECT_EQ(Ask(3), 0) << "it reports, but takes much longer than others did";
  EXPECT_EQ(Ask(4), kNotYet);
}

TEST_F(TaskQueueTest, ThreeFailuresInOnePlaceGiveThatBatchUpUntilTheNextRun) {
  Open(2, 1);
  for (const uint64_t batches : {0, 0, 1, 1, 2, 2, 2}) FailOnce(0, batches);
  Done(Ask(1));
  EXPECT_EQ(Ask(1), kNotYet) << "the shards would pass over it, and the next master not know";
  Store();
  FailOver();
  ASSERT_EQ(Ask(1), 0);
  ASSERT_EQ(answer_.given_up_size(), 1);
  EXPECT_EQ(answer_.given_up(0).first(), 3U);
  EXPECT_EQ(answer_.given_up(0).last(), 3U);
  Done(0);
  Store();
  EXPECT_EQ(Ask(1), kEnded);
  EXPECT_EQ(answer_.failure(),
            "1 batch was given up (the next run tries again):\n  batch 3 of task 0 of pass 0 (its "
            "rows) failed 3 times; the last time, it died");
  EXPECT_EQ(stored_.DoneIn(0), 1U);

  Tell([](wire::TrainerNote& note) { note.set_revivals(1); });
  ASSERT_EQ(Ask(1), 2);
  EXPECT_EQ(answer_.retry().task(), 0U);
  EXPECT_EQ(answer_.retry().batches().first(), 3U);
  Done(2);
  Store();
  EXPECT_EQ(Ask(1), kEnded);
  EXPECT_EQ(answer_.failure(), "");
  EXPECT_EQ(stored_.DoneIn(0), 2U);
}

TEST_F(TaskQueueTest, TheThirdBatchInARowToFailTakesTheRestOfItsTaskWithIt) {
  Open(1, 1);
  for (const uint64_t batches : {0, 0, 0, 1, 2}) {
    FailOnce(0, batches);
    Store();
  }
  ASSERT_EQ(Ask(1), 0);
  ASSERT_EQ(answer_.given_up_size(), 3);
  EXPECT_EQ(answer_.given_up(1).last(), 2U);
  EXPECT_EQ(answer_.given_up(2).last(), 0U);
}

TEST_F(TaskQueueTest, AStopWaitsBrieflyForThoseThatHoldTasks) {
  Open(10, 1);
  EXPECT_EQ(Ask(1), 0);
  Tell([](wire::TrainerNote& note) { note.set_stops(true); });
  EXPECT_EQ(Ask(2), kNotYet);
  EXPECT_EQ(answer_.kind(), wire::TaskAnswer::NOT_YET);
  Pass(3);
  Ask(2);
  EXPECT_EQ(answer_.kind(), wire::TaskAnswer::CLOSE);
  Tell([](wire::TrainerNote& note) { note.set_closed(true); });
  EXPECT_EQ(Ask(2), kNotYet) << "the store must know first";
  Store();
  FailOver();
  EXPECT_EQ(Ask(2), kEnded);
}

TEST_F(TaskQueueTest, OneSlowBatchIsOneFailureHoweverManyTrainersAreIdle) {
  Open(1, 1, {.task_timeout = Seconds(10)});
  for (uint64_t trainer = 0; trainer < 30; ++trainer) {
    if (Ask(trainer) == 0) Report(trainer, 0, 0);
    Pass(1);
  }
  EXPECT_FALSE(queue_->has_news());
}

TEST_F(TaskQueueTest, ATaskThatIsOnlyHeldWithABadOneIsNotGivenUp) {
  Open(2, 1);
  for (uint64_t trainer = 0; trainer < 3; ++trainer) {
    Report(trainer, Ask(trainer), 0);
    Report(trainer, Ask(trainer, {}, true), 0);
    Die(trainer);
  }
  EXPECT_EQ(Ask(3), 0);
  EXPECT_EQ(queue_->Record().given_up.at(0).ordinal, 1U);
}

TEST_F(TaskQueueTest, HandingBackOrDyingBeforeStartingCostsNothing) {
  Open(1, 1);
  for (uint64_t trainer = 0; trainer < 10; trainer += 2) {
    EXPECT_EQ(Ask(trainer), 0);
    Report(trainer, 0, 0);
    queue_->Leave(TrainerId{trainer}, "");
    EXPECT_EQ(Ask(trainer + 1), 0);
    Die(trainer + 1);
  }
  EXPECT_FALSE(queue_->has_news());
}

TEST_F(TaskQueueTest, TooManyBatchesGivenUpEndTheDataset) {
  Open(1'000'000, 1);
  for (size_t failure = 0; failure < 3 * QueueRecord::kMaxGivenUp; ++failure) FailOnce(failure / 3);
  Store();
  EXPECT_EQ(Ask(1, 0), kEnded);
  EXPECT_TRUE(answer_.failure().starts_with("100 batches were given up, and so the rest"));
}

TEST_F(TaskQueueTest, GrantsStayWithinTheWindow) {
  Open(100, 1, {.window = 4});
  EXPECT_EQ(Ask(1), 0);
  for (int64_t task = 1; task < 4; ++task) Done(Ask(2));
  EXPECT_EQ(Ask(2), kNotYet);
  EXPECT_EQ(Ask(1, {}, true), 4) << "it would otherwise wait for itself";
  Done(0);
  EXPECT_EQ(Ask(2), 5);
}

TEST_F(TaskQueueTest, TheNextMasterResumesAndLearnsWhoHoldsWhat) {
  Open(5, 1);
  for (uint64_t trainer = 0; trainer < 4; ++trainer) Ask(trainer);
  Done(0);
  Done(2);
  Store();
  FailOver();
  Report(3, 3, 1);
  EXPECT_EQ(Ask(7), 1);
  EXPECT_EQ(Ask(8), 4);
  EXPECT_EQ(stored_.DoneIn(0), 2U);
}

TEST_F(TaskQueueTest, WhateverHappensTheFloorPassesOnlyWhatIsDone) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    Open(1 + random.Below(12), 3, {.task_timeout = Seconds(5), .window = 1 + random.Below(8)});
    std::set<int64_t> finished;
    std::vector<int64_t> holding(4, kNotYet);
    for (int step = 0; !stored_.ended(); ++step) {
      ASSERT_LT(step, 100'000) << "seed " << seed;
      const uint64_t trainer = random.Below(holding.size());
      int64_t& task = holding[trainer];
      const uint64_t event = random.Below(40);
      if (event == 0) {
        FailOver();
      } else if (event < 4) {
        Store();
      } else if (event < 10) {
        Pass(2);
      } else if (event < 20) {
        Die(trainer);
        task = kNotYet;
      } else if (task < 0) {
        task = Ask(trainer, event % 2 == 0 ? std::optional<uint32_t>(2) : std::nullopt);
      } else if (event < 33) {
        Report(trainer, task, 0);
      } else {
        finished.insert(task);
        Done(std::exchange(task, kNotYet));
      }
      const uint64_t floor = queue_->Record().floor;
      ASSERT_EQ(std::distance(finished.begin(), finished.lower_bound(floor)), floor)
          << "seed " << seed;
    }
  }
}

TEST_F(TaskQueueTest, ATaskThatGetsNoFurtherGoesToAnotherTrainerAndCountsNoFailure) {
  Open(1, 1);
  ASSERT_EQ(Ask(1), 0);
  for (uint64_t next = 2; next < 6; ++next) {
    for (int second = 0; second < 61; ++second) {
      ASSERT_EQ(Ask(next), kNotYet);
      Pass(1);
      for (uint64_t holder = 1; holder < next; ++holder) Report(holder, 0, 0);
    }
    ASSERT_EQ(Ask(next), 0);
  }
  EXPECT_TRUE(queue_->Record().given_up.empty());
}

}  // namespace
}  // namespace gradwell
