#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "master/queue.h"

namespace gradwell {

// One dataset's tasks, from waiting to granted to done.
//
// The shards' marks make a second grant harmless, so nothing here needs to be exact but one thing:
// a task is settled only when a trainer saw every shard acknowledge all of it. A batch that keeps
// failing is given up: once the store says so, the task's next trainer has the shards pass over it.
// When a later run revives it, it is granted as a task of its own, after all others. A stream
// gives up no batch, but leaves out the rows that make one fail.
//
// Its memory follows the tasks in flight, not those in the dataset.
class TaskQueue final : public Queue {
 public:
  static constexpr uint32_t kMaxFailures = 3;

  TaskQueue(std::string dataset, const QueueRecord& stored, const QueueOptions& options,
            Generation generation = {});

  void Take(TrainerId trainer, const ProcessName& name, const wire::TrainerNote& note,
            Clock::time_point now) override;
  wire::TaskAnswer Ask(TrainerId trainer, const wire::TaskAsk& ask, Clock::time_point now) override;
  void Progress(TrainerId trainer, const wire::TaskProgress& progress, Clock::time_point now);
  void Done(uint64_t ordinal, Clock::time_point now);
  // With a `failure`, both count against the tasks that the trainer had started.
  void Release(TrainerId trainer, uint64_t ordinal, const std::string& failure,
               bool is_unreadable = false);
  void Leave(TrainerId trainer, const std::string& failure) override;
  void Tick(Clock::time_point now) override;

  std::pair<uint64_t, uint64_t> openings() const override { return {floor_, returned_.size()}; }

  std::map<TrainerId, std::vector<uint64_t>> Holdings() const override;
  bool IsUnattended(uint64_t ordinal) const override { return returned_.contains(ordinal); }

  QueueRecord Record() const override;
  void Stored(const QueueRecord& record) override;
  bool has_urgent_news() const override;

 private:
  struct Holder {
    TrainerId trainer;
    bool started = false;
    bool stuck = false;
    Clock::time_point heard;
    Clock::time_point advanced;  // When it got the task, or last got further in it.
    uint64_t batches = 0;
  };
  // A task that has been granted and is not settled.
  struct OpenTask {
    std::vector<Holder> holders;
    Clock::time_point granted;
    uint64_t furthest = 0;  // Batches.
    // Both since it last got further. A trainer and one that duplicates it fail as one, since they
    // tend to share the cause.
    uint32_t failures = 0;
    bool had_stuck_holder = false;
    uint32_t given_up_in_a_row = 0;  // Of its batches, just before the next one.
    bool is_unreadable = false;
    RunId run{};
    std::string description;
    std::string last_failure;

    Holder* Find(TrainerId trainer);
    size_t CountWorking() const;
  };
  using Open = std::map<uint64_t, OpenTask>;

  using GivenUp = QueueRecord::GivenUp;

  bool is_finished() const override;
  size_t Count(GivenUp::State state) const;
  bool HasGivenUpTooMuch() const {
    return Count(GivenUp::State::kWaiting) >= QueueRecord::kMaxGivenUp;
  }
  bool AwaitsStore(uint64_t ordinal) const;
  void Revive();
  void AddGivenUp(wire::TaskAnswer& grant) const;
  bool IsClosed(uint64_t ordinal) const;
  std::optional<uint64_t> Choose(TrainerId trainer, const wire::TaskAsk& ask,
                                 Clock::time_point now);
  std::optional<uint64_t> FindReturned(TrainerId trainer, uint64_t limit, bool spare_the_failed);
  std::optional<uint64_t> FindStraggler(TrainerId trainer, uint64_t limit, Clock::time_point now);
  // For a holder that has just stopped working on it.
  void CountFailure(Open::iterator task, const std::string& failure);
  void CountLateFailure(const wire::TaskRelease& release);
  // May erase the task.
  void ReturnIfUnattended(Open::iterator task);
  void GiveUp(Open::iterator task);
  void Settle(uint64_t ordinal);
  std::string Name(const Open::value_type& task) const;

  uint64_t floor_;
  std::set<uint64_t> settled_;  // Above the floor.
  uint64_t fresh_;              // No task from this on has been granted by this master.
  Open open_;
  std::set<uint64_t> returned_;  // Open tasks that nobody is working on.
  std::vector<GivenUp>
      given_up_;  // It only grows. The retry of each has the ordinal after the last.
  uint64_t recoveries_;
  std::optional<Seconds> typical_task_;
};

}  // namespace gradwell
