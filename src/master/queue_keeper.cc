#include "master/queue_keeper.h"

#include "records/keys.h"

namespace gradwell {

void QueueKeeper::Tick() const {
  for (const auto& [name, queue] : queues_->all()) queue->Tick(Clock::now());
  server_->WakeAskers();
}

void QueueKeeper::HoldRounds(Seconds longest) const {
  const Clock::time_point now = Clock::now();
  for (const auto& [name, queue] : queues_->all()) queue->HoldRounds(After(now, longest), now);
  server_->WakeAskers();
}

Task<> QueueKeeper::StoreNews() {
  co_await TakeTurn();
  co_await StoreAndEndTurn(queues_->News());
}

Task<> QueueKeeper::Rewind(Generation generation, std::vector<DatasetStatus> restored) {
  co_await TakeTurn();
  queues_->Rewind(generation, std::move(restored));
  co_await StoreAndEndTurn(queues_->Positions());
}

Task<> QueueKeeper::TakeTurn() {
  while (std::exchange(is_storing_, true)) {
    co_await stored_.Wait();
  }
}

// A write fails only in ways that end this master's leadership.
Task<> QueueKeeper::StoreAndEndTurn(std::vector<DatasetStatus> positions) {
  for (const DatasetStatus& dataset : positions) {
    co_await context_->Put(keys::kQueues + dataset.name, Encode(dataset.queue));
    queues_->at(dataset.name).Stored(dataset.queue);
    server_->WakeAskers();
  }
  is_storing_ = false;
  stored_.NotifyAll();
}

}  // namespace gradwell
