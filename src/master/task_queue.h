#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "membership/records.h"
#include "wire/tasks.pb.h"

namespace gradwell {

// One connection of a trainer to the master.
enum class TrainerId : uint64_t {};

struct QueueOptions {
  // A trainer that says nothing of its task for this long is stuck.
  Seconds task_timeout{60};
  // No task is a straggler before this. An idle trainer may duplicate one that is.
  Seconds straggler_patience{2};
  // How far above the floor tasks are granted, which bounds the marks on the shards.
  uint64_t window = 4096;
  // A rewind could undo a dataset's end, unless that waits for a checkpoint to list it as finished.
  bool ends_with_checkpoint = false;
};

// One dataset's tasks, from waiting to granted to done, pass after pass. It has no I/O or clock.
//
// The shards' marks make a second grant harmless, so nothing here needs to be exact but one thing:
// a task is settled only when a trainer saw every shard acknowledge all of it, or when the store
// says that it was given up. Its memory follows the tasks in flight, not those in the dataset.
class TaskQueue {
 public:
  static constexpr uint32_t kMaxFailures = 3;

  // Resumes from what is in the store.
  TaskQueue(std::string dataset, const QueueRecord& stored, const QueueOptions& options,
            Generation generation = {});

  wire::TaskAnswer Ask(TrainerId trainer, const wire::TaskAsk& ask, Clock::time_point now);
  // Any note but an ask. One that is about a grant of another generation is void.
  void Take(TrainerId trainer, const wire::TrainerNote& note, Clock::time_point now);
  void Progress(TrainerId trainer, const wire::TaskProgress& progress, Clock::time_point now);
  void Done(uint64_t ordinal, Clock::time_point now);
  // Both take tasks back. With a `failure`, that counts against those that the trainer had started.
  void Release(TrainerId trainer, uint64_t ordinal, const std::string& failure);
  void Leave(TrainerId trainer, const std::string& failure);
  // Finds the trainers that are stuck. To be called several times a second.
  void Tick(Clock::time_point now);

  // What to write to the store, and then that it was written.
  QueueRecord Record() const;
  void Stored(const QueueRecord& record);
  bool has_news() const;
  // Whether trainers are kept waiting until the news is stored.
  bool has_urgent_news() const;

  bool awaits_checkpoint() const {
    return options_.ends_with_checkpoint && is_finished() && !end_is_saved_;
  }
  // A checkpoint of this generation has been recorded with this in it.
  void Checkpointed(const QueueRecord& record) { end_is_saved_ |= record.finished(); }

  // Changes whenever an ask that had to wait may now have an answer, the passing of time aside.
  std::pair<uint64_t, size_t> openings() const { return {floor_, returned_.size()}; }

  uint64_t tasks() const { return stored_.tasks; }
  uint32_t passes() const { return stored_.passes; }

 private:
  struct Holder {
    TrainerId trainer;
    bool started = false;
    bool stuck = false;
    Clock::time_point heard;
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
    std::string description;
    std::string last_failure;

    Holder* Find(TrainerId trainer);
    size_t CountWorking() const;
  };
  using Open = std::map<uint64_t, OpenTask>;

  uint64_t total() const { return tasks() * passes(); }
  bool is_finished() const {
    return floor_ == total() || given_up_.size() >= QueueRecord::kMaxGivenUp;
  }
  bool IsClosed(uint64_t ordinal) const;
  std::optional<uint64_t> Choose(TrainerId trainer, const wire::TaskAsk& ask,
                                 Clock::time_point now);
  std::optional<uint64_t> FindReturned(TrainerId trainer, uint64_t limit, bool spare_the_failed);
  std::optional<uint64_t> FindStraggler(TrainerId trainer, uint64_t limit, Clock::time_point now);
  // For a holder that has just stopped working on it.
  void CountFailure(Open::iterator task, const std::string& failure);
  // May erase the task.
  void ReturnIfUnattended(Open::iterator task);
  void Settle(uint64_t ordinal);
  std::string Name(const Open::value_type& task) const;

  std::string dataset_;
  QueueOptions options_;
  Generation generation_;
  QueueRecord stored_;
  bool end_is_saved_;
  uint64_t floor_;
  std::set<uint64_t> settled_;  // Above the floor.
  uint64_t fresh_;              // No task from this on has been granted by this master.
  Open open_;
  std::set<uint64_t> returned_;  // Open tasks that nobody is working on.
  std::vector<QueueRecord::GivenUp> given_up_;
  std::optional<Seconds> typical_task_;
  std::optional<Clock::time_point> last_tick_;
};

}  // namespace gradwell
