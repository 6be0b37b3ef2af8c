#pragma once

#include <memory>
#include <vector>

#include "master/queue.h"
#include "membership/status.h"
#include "monitor/sighting.h"
#include "net/credentials.h"

namespace gradwell {

// Serves the datasets' queues to trainers on a thread of its own, which never waits for the store.
// Its owner carries the news there. A queue starts when its first trainer comes.
class QueueServer {
 public:
  // The listener must outlive this. `id` is this master's, as trainers find it in the store.
  // `why_unfit` answers probes, on the server's thread.
  QueueServer(Listener& listener, const Credentials& credentials, uint64_t id,
              Generation generation, const std::vector<DatasetStatus>& stored,
              const QueueOptions& options, std::function<std::string()> why_unfit = {});
  ~QueueServer();

  // Returns true as soon as trainers depend on something being stored, and false after `longest`.
  bool AwaitUrgentNews(Seconds longest);
  // The queues that differ from what was last stored.
  std::vector<DatasetStatus> News();
  void Stored(const DatasetStatus& dataset);

  // Every queue as it is now, and their generation.
  std::pair<Generation, std::vector<DatasetStatus>> Positions();
  // For a checkpoint: no sync dataset opens another round for this long, in place of any earlier
  // hold.
  void HoldRounds(Seconds longest);
  // Whether a dataset's end waits for a checkpoint, and whether any dataset has started.
  bool AwaitsCheckpoint();
  bool HasQueues();
  void Checkpointed(const std::string& dataset, const QueueRecord& record);
  // Voids every grant, and puts the queues where they were: at their start, unless they are listed.
  // Returns them all, and takes them for stored.
  std::vector<DatasetStatus> Rewind(Generation generation, std::vector<DatasetStatus> restored);

  // As Attendance's.
  std::vector<Desertion> TakeDesertions();
  Reading TakeReading();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwell
