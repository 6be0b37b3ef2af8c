#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "master/queue.h"
#include "membership/extensions.h"

namespace gradwell {

// The queues of the extensions that are not folded, in one generation. It has no I/O or clock.
class QueueSet {
 public:
  QueueSet(const QueueOptions& options, Generation generation,
           const std::vector<DatasetStatus>& stored, wire::Horizon horizon,
           const Journals& journals = {})
      : options_(options) {
    Rewind(generation, stored, std::move(horizon), journals);
  }

  // A queue starts when its first trainer comes. Returns null for one that has been folded. Throws
  // wire::ProtocolError if the dataset is not the one that has that id.
  Queue* Open(const std::string& name, const DatasetRecord& dataset);
  // Null if there is none. A pointer does not outlast a rewind or a new horizon.
  Queue* Find(DatasetId id) const;
  const std::map<DatasetId, std::unique_ptr<Queue>>& all() const { return queues_; }
  Generation generation() const { return generation_; }

  const wire::Horizon& horizon() const { return horizon_; }
  // Removes the queues that are behind it.
  void SetHorizon(wire::Horizon horizon);

  // Every queue as it is now, and those that differ from what was last stored.
  std::vector<DatasetStatus> Positions() const;
  std::vector<DatasetStatus> News() const;
  // As Queue's, for any of them.
  bool has_urgent_news() const;
  bool awaits_checkpoint() const;
  bool wants_checkpoint() const;
  // Those that some shard may have been told to stop.
  size_t CountClosed() const;

  // Voids every grant, and leaves only these queues. They count as stored.
  void Rewind(Generation generation, const std::vector<DatasetStatus>& restored,
              wire::Horizon horizon, const Journals& journals = {});

 private:
  QueueOptions options_;
  Generation generation_{};
  std::map<DatasetId, std::unique_ptr<Queue>> queues_;
  wire::Horizon horizon_;
};

}  // namespace gradwell
