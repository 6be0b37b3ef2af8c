#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "master/queue.h"
#include "membership/status.h"

namespace gradwell {

// The queues of all datasets, in one generation. It has no I/O or clock.
class QueueSet {
 public:
  QueueSet(const QueueOptions& options, Generation generation, std::vector<DatasetStatus> stored)
      : options_(options) {
    Rewind(generation, std::move(stored));
  }

  // A queue starts when its first trainer comes. Throws wire::ProtocolError if the dataset is not
  // the one that has that name.
  void Open(const std::string& name, const DatasetRecord& dataset);
  // No queue is ever removed, but a rewind replaces them all.
  const std::map<std::string, std::unique_ptr<Queue>>& all() const { return queues_; }
  Queue& at(const std::string& name) const { return *queues_.at(name); }
  Generation generation() const { return generation_; }

  // Every queue as it is now, and those that differ from what was last stored.
  std::vector<DatasetStatus> Positions() const;
  std::vector<DatasetStatus> News() const;
  // As Queue's, for any of them.
  bool has_urgent_news() const;
  bool awaits_checkpoint() const;

  // Voids every grant, and puts the queues where they were: at their start, unless they are listed.
  // They count as stored.
  void Rewind(Generation generation, std::vector<DatasetStatus> restored);

 private:
  QueueOptions options_;
  Generation generation_{};
  std::map<std::string, std::unique_ptr<Queue>> queues_;
};

}  // namespace gradwell
