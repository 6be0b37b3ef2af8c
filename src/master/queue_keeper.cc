#include "master/queue_keeper.h"

#include "records/keys.h"

namespace gradwell {

bool QueueKeeper::StoreNews(Waiter& waiter) {
  const std::unique_lock lock(writing_, std::try_to_lock);
  if (!lock) return false;
  for (const DatasetStatus& dataset : server_->News()) {
    store_->Put(keys::kQueues + dataset.name, Encode(dataset.queue), waiter);
    server_->Stored(dataset);
  }
  return true;
}

void QueueKeeper::Rewind(Generation generation, std::vector<DatasetStatus> restored,
                         Waiter& waiter) {
  const std::lock_guard lock(writing_);
  for (const auto& [name, queue] : server_->Rewind(generation, std::move(restored))) {
    store_->Put(keys::kQueues + name, Encode(queue), waiter);
  }
}

}  // namespace gradwell
