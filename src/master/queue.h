#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/broken_rule.h"
#include "base/clock.h"
#include "master/queue_options.h"
#include "master/stream.h"
#include "records/records.h"
#include "wire/tasks.pb.h"

namespace gradwell {

// Hands one extension's work out to trainers, pass after pass. It has no I/O or clock.
class Queue {
 public:
  // From what is in the store: a TaskQueue, or a RoundQueue for a dataset that has rounds.
  static std::unique_ptr<Queue> Resume(std::string dataset, const QueueRecord& stored,
                                       const QueueOptions& options, Generation generation,
                                       const wire::Journal& journal = {});

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  // Takes every note, an ask too before it is answered. What one says of a grant of another
  // generation is void. The name is for Record().
  virtual void Take(TrainerId trainer, const ProcessName& name, const wire::TrainerNote& note,
                    Clock::time_point now) = 0;
  // To be repeated for as long as the answer is NOT_YET and the trainer waits.
  virtual wire::TaskAnswer Ask(TrainerId trainer, const wire::TaskAsk& ask,
                               Clock::time_point now) = 0;
  // Takes all of its grants back. With a `failure`, it did not mean to leave.
  virtual void Leave(TrainerId trainer, const std::string& failure) = 0;
  // Finds the trainers that are stuck. To be called several times a second.
  virtual void Tick(Clock::time_point now) = 0;
  // For a checkpoint: a sync dataset opens no further round before then.
  virtual void HoldRounds(Clock::time_point /*until*/, Clock::time_point /*now*/) {}

  // Changes whenever an ask that had to wait may now have an answer, the passing of time aside.
  virtual std::pair<uint64_t, uint64_t> openings() const = 0;

  // The ordinals that each trainer has been granted, and that are not done.
  virtual std::map<TrainerId, std::vector<uint64_t>> Holdings() const = 0;
  // Whether what was granted once is not done, and no trainer is at work on it.
  virtual bool IsUnattended(uint64_t ordinal) const = 0;

  // What to write to the store, and then that it was written.
  virtual QueueRecord Record() const = 0;
  virtual void Stored(const QueueRecord& record) { stored_ = record; }
  bool has_news() const;
  // Whether trainers are kept waiting until the news is stored.
  virtual bool has_urgent_news() const;

  bool awaits_checkpoint() const {
    return options_.ends_with_checkpoint && finished() && !end_is_saved_;
  }
  // Were the store lost, a stream that is in no checkpoint would start afresh, and perhaps later.
  bool wants_checkpoint() const {
    return awaits_checkpoint() || (stream_ && !stream_->journal().head().is_in_checkpoint());
  }
  // A checkpoint of this generation has been recorded with this in it.
  void Checkpointed(const QueueRecord& record) {
    end_is_saved_ |= record.finished() && IsUpToDate(record);
    if (stream_) stream_->journal().NoteCheckpoint();
  }

  // A trainer's stop() ends it in steps. Nothing more is granted, trainers get a moment to push
  // what they hold, and then one of them closes the dataset at every shard.
  enum class Stop { kNone, kDraining, kClosing, kClosed };
  Stop stop() const { return stop_; }

  const std::string& name() const { return name_; }
  DatasetRecord dataset() const { return stored_.Dataset(); }
  const QueueRecord& stored() const { return stored_; }
  // Null unless the dataset is one.
  Stream* stream() const { return stream_.get(); }

 protected:
  Queue(std::string name, const QueueRecord& stored, const QueueOptions& options,
        Generation generation);

  virtual bool is_finished() const = 0;

  const QueueOptions& options() const { return options_; }
  uint64_t total() const { return stored_.tasks * stored_.passes; }
  // Of the tasks or rounds that exist by now.
  uint64_t end() const { return stream_ ? stream_->journal().stored_end() : total(); }
  bool IsCurrent(const wire::TrainerNote& note) const {
    return Generation{note.generation()} == generation_ || IsBroken(BrokenRule::kGenerations);
  }

  // Returns whether the note asks for what was given up, and none has before.
  bool TakeRevival(const wire::TrainerNote& note);
  // For a note of this generation.
  void TakeStop(const wire::TrainerNote& note, Clock::time_point now);
  // The answer to an ask that gets no grant: it only peeks, the dataset is stopped, or it is time
  // to look at a stream's source.
  std::optional<wire::TaskAnswer> AnswerWithoutGrant(TrainerId trainer, uint64_t floor,
                                                     const wire::TaskAsk& ask,
                                                     Clock::time_point now);
  // Makes the answer a grant.
  void GrantIn(wire::TaskAnswer& answer, uint64_t ordinal, const wire::TaskAsk& ask) const;

  // A record, and an answer, with all that follows from the floor. The answer is ENDED or NOT_YET.
  QueueRecord RecordAt(uint64_t floor) const;
  wire::TaskAnswer AnswerAt(uint64_t floor, const wire::TaskAsk& ask) const;
  // The first task or round that the ask is not to get.
  uint64_t LimitAt(uint64_t floor, const wire::TaskAsk& ask) const;
  // For each tick. Time for which the master itself stood still says nothing of its trainers.
  bool HasStoodStill(Clock::time_point now);

 private:
  std::optional<wire::TaskAnswer> OfferLook(TrainerId trainer, uint64_t floor,
                                            const wire::TaskAsk& ask, Clock::time_point now);
  bool finished() const { return stop_ == Stop::kNone ? is_finished() : stop_ == Stop::kClosed; }
  bool IsUpToDate(const QueueRecord& record) const {
    return record.revivals == revivals_ && record.stopped == (stop_ != Stop::kNone);
  }

  std::string name_;
  QueueOptions options_;
  Generation generation_;
  QueueRecord stored_;
  bool end_is_saved_;
  uint32_t revivals_;
  Stop stop_;
  Clock::time_point stopped_at_;
  std::optional<Clock::time_point> last_tick_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace gradwell
