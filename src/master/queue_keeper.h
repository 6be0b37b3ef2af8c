#pragma once

#include "master/queue_server.h"

namespace gradwell {

// Makes the changes to the queues that trainers do not, and keeps the store in step with them.
class QueueKeeper {
 public:
  // All must outlive this.
  QueueKeeper(LeaderContext& context, QueueSet& queues, QueueServer& server)
      : context_(&context), queues_(&queues), server_(&server) {}

  QueueSet& queues() const { return *queues_; }
  // To be called several times a second.
  void Tick() const;
  // No sync dataset opens another round for this long, in place of any earlier hold.
  void HoldRounds(Seconds longest) const;
  // A checkpoint needs every segment that was not settled when it began.
  void KeepSegments(bool keeps) { keeps_segments_ = keeps; }

  Task<> StoreNews();
  // See QueueSet::Rewind(). Any other queue that is not behind the horizon goes back to its start.
  Task<> Rewind(Generation generation, std::vector<DatasetStatus> restored, wire::Horizon horizon,
                const Journals& journals);

 private:
  // A position from before a rewind must not be stored after it, so the two take turns.
  Task<> TakeTurn();
  Task<> Store(std::vector<DatasetStatus> positions);
  void EndTurn();

  LeaderContext* context_;
  QueueSet* queues_;
  QueueServer* server_;
  bool is_storing_ = false;
  bool keeps_segments_ = false;
  AsyncEvent stored_{context_->loop()};
};

}  // namespace gradwell
