#include "master/queue.h"

#include <algorithm>

#include "master/round_queue.h"
#include "master/task_queue.h"

namespace gradwell {

std::unique_ptr<Queue> Queue::Resume(std::string dataset, const QueueRecord& stored,
                                     const QueueOptions& options, Generation generation) {
  if (stored.pacing.has_rounds())
    return std::make_unique<RoundQueue>(std::move(dataset), stored, options, generation);
  return std::make_unique<TaskQueue>(std::move(dataset), stored, options, generation);
}

Queue::Queue(std::string name, const QueueRecord& stored, const QueueOptions& options,
             Generation generation)
    : name_(std::move(name)),
      options_(options),
      generation_(generation),
      stored_(stored),
      end_is_saved_(stored.ended()) {}

bool Queue::has_news() const {
  const QueueRecord record = Record();
  return has_urgent_news() || record.floor != stored_.floor || record.settled != stored_.settled ||
         record.waiting_for != stored_.waiting_for;
}

bool Queue::has_urgent_news() const {
  return is_finished() && !stored_.ended() && !(awaits_checkpoint() && stored_.awaits_checkpoint);
}

QueueRecord Queue::RecordAt(uint64_t floor) const {
  QueueRecord record = QueueRecord::Unstarted(dataset());
  record.floor = floor;
  record.awaits_checkpoint = awaits_checkpoint();
  return record;
}

wire::TaskAnswer Queue::AnswerAt(uint64_t floor, const wire::TaskAsk& ask) const {
  wire::TaskAnswer answer;
  answer.set_floor(floor);
  answer.set_generation(Number(generation_));
  // Trainers leave when they hear of the end, so the store must know of it first.
  if (stored_.ended()) {
    answer.set_kind(wire::TaskAnswer::ENDED);
    const bool is_last = !ask.has_pass() || ask.pass() + 1 == stored_.passes;
    if (is_last || stored_.floor < total()) answer.set_failure(stored_.DescribeFailure());
  } else if (ask.has_pass() &&
             ask.pass() < std::min<uint64_t>(floor / stored_.tasks, stored_.passes - 1)) {
    answer.set_kind(wire::TaskAnswer::ENDED);
  }
  return answer;
}

uint64_t Queue::LimitAt(uint64_t floor, const wire::TaskAsk& ask) const {
  return ask.has_pass() ? std::min(total(), (floor / stored_.tasks + 1) * stored_.tasks) : total();
}

bool Queue::HasStoodStill(Clock::time_point now) {
  return now - std::exchange(last_tick_, now).value_or(now) > Seconds(1);
}

}  // namespace gradwell
