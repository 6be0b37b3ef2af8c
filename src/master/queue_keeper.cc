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

// A queue's record comes before its journal, which the next master would not read without it.
Task<> QueueKeeper::StoreNews() {
  co_await TakeTurn();
  std::vector<DatasetStatus> news = queues_->News();
  std::map<DatasetId, Journal::Changes> changes;
  for (const auto& [name, record] : news) {
    const Queue& queue = *queues_->Find(record.id);
    if (Stream* const stream = queue.stream()) {
      changes[record.id] =
          stream->journal().TakeChanges(keeps_segments_ ? 0 : queue.stored().floor);
    }
  }
  // While a checkpoint keeps segments, they are news that is not to be written yet.
  std::erase_if(news, [&](const DatasetStatus& each) {
    return changes.contains(each.queue.id) && !changes[each.queue.id].last &&
           Encode(each.queue) == Encode(queues_->Find(each.queue.id)->stored());
  });
  co_await Store(std::move(news));
  for (auto& [id, change] : changes) {
    if (!change.last) continue;
    const auto write = [&own = change, this](Waiter& waiter) {
      context_->store().PutAll(std::move(own.first), waiter);
      context_->store().Commit(std::move(*own.last), waiter);
    };
    co_await context_->OnStore(write);
    if (const Queue* const queue = queues_->Find(id)) queue->stream()->journal().Stored();
  }
  EndTurn();
}

// Only what the store has otherwise is written. A stream's segments from after the checkpoint are
// dropped with its cursor, and found again.
Task<> QueueKeeper::Rewind(Generation generation, std::vector<DatasetStatus> restored,
                           wire::Horizon horizon, const Journals& journals) {
  co_await TakeTurn();
  std::map<DatasetId, std::string> stored;
  std::set<DatasetId> listed;
  for (const DatasetStatus& each : restored) listed.insert(each.queue.id);
  for (const auto& [id, queue] : queues_->all()) {
    stored[id] = Encode(queue->stored());
    if (!listed.contains(id))
      restored.push_back({queue->name(), QueueRecord::Unstarted(queue->dataset())});
  }
  queues_->Rewind(generation, restored, std::move(horizon), journals);
  std::vector<std::vector<Transaction::Put>> puts_of_journals;
  std::vector<DatasetStatus> changed = queues_->Positions();
  std::erase_if(changed, [&](const DatasetStatus& each) {
    return stored[each.queue.id] == Encode(each.queue) && !each.queue.is_stream;
  });
  for (const auto& [id, queue] : queues_->all()) {
    if (queue->stream() != nullptr)
      puts_of_journals.push_back(queue->stream()->journal().AllKeys());
  }
  const auto rewrite = [&](Waiter& waiter) {
    context_->store().Commit(
        {.puts = {{keys::kJournalsRewound, std::to_string(Number(generation))}},
         .deletes = {KeyRange::Under(keys::kJournals)}},
        waiter);
    for (auto& puts : puts_of_journals) context_->store().PutAll(std::move(puts), waiter);
  };
  if (!puts_of_journals.empty()) {
    co_await context_->OnStore(rewrite);
  }
  co_await Store(std::move(changed));
  EndTurn();
}

Task<> QueueKeeper::TakeTurn() {
  while (std::exchange(is_storing_, true)) {
    co_await stored_.Wait();
  }
}

// A write fails only in ways that end this master's leadership.
Task<> QueueKeeper::Store(std::vector<DatasetStatus> positions) {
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
}

void QueueKeeper::EndTurn() {
  server_->WakeAskers();
  is_storing_ = false;
  stored_.NotifyAll();
}

}  // namespace gradwell
