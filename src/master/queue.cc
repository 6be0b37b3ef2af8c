#include "master/queue.h"

#include <algorithm>

#include "master/round_queue.h"
#include "master/task_queue.h"

namespace gradwell {

std::unique_ptr<Queue> Queue::Resume(std::string dataset, const QueueRecord& stored,
                                     const QueueOptions& options, Generation generation,
                                     const wire::Journal& journal) {
  std::unique_ptr<Queue> queue;
  if (stored.pacing.has_rounds()) {
    queue = std::make_unique<RoundQueue>(dataset, stored, options, generation);
  } else {
    queue = std::make_unique<TaskQueue>(dataset, stored, options, generation);
  }
  if (stored.is_stream) {
    queue->stream_ = std::make_unique<Stream>(std::move(dataset), stored.Dataset(), journal,
                                              options.straggler_patience);
  }
  return queue;
}

Queue::Queue(std::string name, const QueueRecord& stored, const QueueOptions& options,
             Generation generation)
    : name_(std::move(name)),
      options_(options),
      generation_(generation),
      stored_(stored),
      end_is_saved_(stored.ended()),
      revivals_(stored.revivals),
      stop_(stored.stopped ? Stop::kClosed : Stop::kNone) {}

bool Queue::has_news() const {
  if (stream_ && stream_->journal().HasSegmentsBefore(stored_.floor)) return true;
  const QueueRecord record = Record();
  return has_urgent_news() || record.floor != stored_.floor || record.settled != stored_.settled ||
         record.waiting_for != stored_.waiting_for || record.recoveries != stored_.recoveries;
}

bool Queue::has_urgent_news() const {
  if (stream_ && stream_->journal().has_changes()) return true;
  if (revivals_ != stored_.revivals || (stop_ == Stop::kClosed) != stored_.stopped) return true;
  return finished() && !stored_.ended() && !(awaits_checkpoint() && stored_.awaits_checkpoint);
}

bool Queue::TakeRevival(const wire::TrainerNote& note) {
  if (note.revivals() <= revivals_) return false;
  revivals_ = note.revivals();
  end_is_saved_ = false;
  return true;
}

// Stopping one that has finished only makes it do without what was given up.
void Queue::TakeStop(const wire::TrainerNote& note, Clock::time_point now) {
  if (note.stops() && stop_ == Stop::kNone && !(is_finished() && Record().Missing().empty())) {
    stop_ = Stop::kDraining;
    stopped_at_ = now;
    end_is_saved_ = false;
  }
  if (note.closed() && stop_ != Stop::kNone) stop_ = Stop::kClosed;
}

std::optional<wire::TaskAnswer> Queue::OfferLook(TrainerId trainer, uint64_t floor,
                                                 const wire::TaskAsk& ask, Clock::time_point now) {
  if (!stream_ || !ask.can_look()) return std::nullopt;
  std::optional<wire::Look> look = stream_->OfferLook(trainer, floor, now);
  if (!look) return std::nullopt;
  wire::TaskAnswer answer = AnswerAt(floor, ask);
  answer.set_kind(wire::TaskAnswer::LOOK);
  *answer.mutable_look() = std::move(*look);
  answer.set_trained_position(stream_->PositionAt(floor));
  return answer;
}

void Queue::GrantIn(wire::TaskAnswer& answer, uint64_t ordinal, const wire::TaskAsk& ask) const {
  answer.set_kind(wire::TaskAnswer::GRANT);
  answer.set_ordinal(ordinal);
  if (stream_) stream_->Describe(ask, answer);
}

// Under sync a batch that comes too late is on no shard once its round is discarded.
std::optional<wire::TaskAnswer> Queue::AnswerWithoutGrant(TrainerId trainer, uint64_t floor,
                                                          const wire::TaskAsk& ask,
                                                          Clock::time_point now) {
  if (stop_ == Stop::kNone && !ask.peeks()) return OfferLook(trainer, floor, ask, now);
  wire::TaskAnswer answer = AnswerAt(floor, ask);
  if (ask.has_await()) answer.set_kind(wire::TaskAnswer::REVOKED);
  if (ask.peeks() || ask.has_await() || ask.cannot_wait()) return answer;
  if (stop_ == Stop::kDraining && (stored_.pacing.is_sync() || Holdings().empty() ||
                                   now - stopped_at_ > options_.straggler_patience))
    stop_ = Stop::kClosing;
  if (stop_ == Stop::kClosing) answer.set_kind(wire::TaskAnswer::CLOSE);
  return answer;
}

QueueRecord Queue::RecordAt(uint64_t floor) const {
  QueueRecord record = QueueRecord::Unstarted(dataset());
  record.floor = floor;
  record.awaits_checkpoint = awaits_checkpoint();
  record.revivals = revivals_;
  record.stopped = stop_ == Stop::kClosed;
  if (stream_) {
    record.set_aside = stream_->journal().CountSetAside();
    record.recoveries = stream_->search_steps();
  }
  return record;
}

wire::TaskAnswer Queue::AnswerAt(uint64_t floor, const wire::TaskAsk& ask) const {
  wire::TaskAnswer answer;
  answer.set_floor(floor);
  answer.set_generation(Number(generation_));
  answer.set_is_stopped(stop_ != Stop::kNone);
  answer.set_is_idle(stream_ && floor >= end());
  // Trainers leave when they hear of the end, so the store must know of it first.
  if (stored_.ended() && IsUpToDate(stored_)) {
    answer.set_kind(wire::TaskAnswer::ENDED);
    if (stream_) answer.set_trained_position(stream_->PositionAt(floor));
    const bool is_last = !ask.has_pass() || ask.pass() + 1 == stored_.passes;
    if (is_last || stored_.floor < total()) answer.set_failure(stored_.DescribeFailure());
  } else if (ask.has_pass() && stop_ == Stop::kNone &&
             ask.pass() < std::min<uint64_t>(floor / stored_.tasks, stored_.passes - 1)) {
    answer.set_kind(wire::TaskAnswer::ENDED);
  }
  return answer;
}

uint64_t Queue::LimitAt(uint64_t floor, const wire::TaskAsk& ask) const {
  return ask.has_pass() ? std::min(end(), (floor / stored_.tasks + 1) * stored_.tasks) : end();
}

bool Queue::HasStoodStill(Clock::time_point now) {
  return now - std::exchange(last_tick_, now).value_or(now) > Seconds(1);
}

}  // namespace gradwell
