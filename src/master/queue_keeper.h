#pragma once

#include <mutex>

#include "master/leader_store.h"
#include "master/queue_server.h"

namespace gradwell {

// Keeps the queues in the store in step with those that are being served. Thread-safe.
class QueueKeeper {
 public:
  // Both must outlive this.
  QueueKeeper(const LeaderStore& store, QueueServer& server) : store_(&store), server_(&server) {}

  QueueServer& server() const { return *server_; }

  // Returns false at once if a rewind is under way.
  bool StoreNews(Waiter& waiter);
  // See QueueServer::Rewind().
  void Rewind(Generation generation, std::vector<DatasetStatus> restored, Waiter& waiter);

 private:
  const LeaderStore* store_;
  QueueServer* server_;
  std::mutex writing_;
};

}  // namespace gradwell
