#pragma once

#include <memory>
#include <vector>

#include "master/task_queue.h"
#include "membership/status.h"
#include "net/socket.h"

namespace gradwell {

// Serves the datasets' queues to trainers on a thread of its own, which never waits for the store.
// Its owner carries the news there. A queue starts when its first trainer comes.
class QueueServer {
 public:
  // The listener must outlive this. `id` is this master's, as trainers find it in the store.
  QueueServer(Listener& listener, uint64_t id, const std::vector<DatasetStatus>& stored,
              const QueueOptions& options);
  ~QueueServer();

  // Returns true as soon as trainers depend on something being stored, and false after `longest`.
  bool AwaitUrgentNews(Seconds longest);
  // The queues that differ from what was last stored.
  std::vector<DatasetStatus> News();
  void Stored(const DatasetStatus& dataset);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwell
