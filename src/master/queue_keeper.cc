#include "master/queue_keeper.h"

#include <set>

#include "records/keys.h"

namespace gradwell {

void QueueKeeper::Tick() const {
  for (const auto& [id, queue] : queues_->all()) queue->Tick(Clock::now());
  server_->WakeAskers();
}

void QueueKeeper::HoldRounds(Seconds longest) const {
  const Clock::time_point now = Clock::now();
  for (const auto& [id, queue] : queues_->all()) queue->HoldRounds(After(now, longest), now);
  server_->WakeAskers();
}

Task<> QueueKeeper::StoreNews() {
  co_await TakeTurn();
  co_await StoreAndEndTurn(queues_->News());
}

// Only what the store has otherwise is written.
Task<> QueueKeeper::Rewind(Generation generation, std::vector<DatasetStatus> restored,
                           wire::Horizon horizon) {
  co_await TakeTurn();
  std::map<DatasetId, std::string> stored;
  std::set<DatasetId> listed;
  for (const DatasetStatus& each : restored) listed.insert(each.queue.id);
  for (const auto& [id, queue] : queues_->all()) {
    stored[id] = Encode(queue->stored());
    if (!listed.contains(id))
      restored.push_back({queue->name(), QueueRecord::Unstarted(queue->dataset())});
  }
  queues_->Rewind(generation, restored, std::move(horizon));
  std::vector<DatasetStatus> changed = queues_->Positions();
  std::erase_if(changed, [&](const DatasetStatus& each) {
    return stored[each.queue.id] == Encode(each.queue);
  });
  co_await StoreAndEndTurn(std::move(changed));
}

Task<> QueueKeeper::TakeTurn() {
  while (std::exchange(is_storing_, true)) {
    co_await stored_.Wait();
  }
}

// A write fails only in ways that end this master's leadership.
Task<> QueueKeeper::StoreAndEndTurn(std::vector<DatasetStatus> positions) {
  std::vector<Transaction::Put> puts;
  puts.reserve(positions.size());
  for (const auto& [name, queue] : positions)
    puts.push_back({keys::OfExtension(keys::kQueues, name, queue.id), Encode(queue)});
  if (!puts.empty()) {
    co_await context_->OnStore([&](Waiter& waiter) { context_->store().PutAll(puts, waiter); });
  }
  for (const auto& [name, record] : positions) {
    if (Queue* const queue = queues_->Find(record.id)) queue->Stored(record);
  }
  server_->WakeAskers();
  is_storing_ = false;
  stored_.NotifyAll();
}

}  // namespace gradwell
