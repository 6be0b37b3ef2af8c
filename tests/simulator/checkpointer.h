#pragma once

#include "checkpoint/directory.h"
#include "master/checkpoint_round.h"
#include "master/queue.h"
#include "simulator/world.h"

namespace gradwell::sim {

std::unique_ptr<Queue> NewQueue(const World& world, const QueueRecord& stored,
                                Generation generation);

// What a master is to store next, in one transaction.
struct Write {
  std::optional<CheckpointRecord> checkpoints;
  std::optional<QueueRecord> queue;
};

// One tenure's checkpoints and rewinds, in the steps that the real master takes, with its round,
// its directory and its choice of a checkpoint.
class Checkpointer {
 public:
  Checkpointer(World& world, Host host, std::unique_ptr<Queue>& queue)
      : world_(&world), host_(host), queue_(&queue), record_(world.store.roster()->checkpoints) {}

  // Whether its disk has kept it waiting past the deadline.
  bool is_stuck() const {
    return waiting_since_ &&
           world_->Time(world_->now) - world_->Time(*waiting_since_) > kDiskPatience;
  }

  // While no write is on its way. It adds to the next one what is to be stored.
  void Step(const Placement& placement, bool is_used, const wire::Facts& news, Write& next);
  void Stored(const CheckpointRecord& record);
  std::map<Copy, wire::Orders> Orders() const {
    return attempt_ ? attempt_->round.Orders() : std::map<Copy, wire::Orders>();
  }

 private:
  struct Attempt {
    QueueRecord position;
    CheckpointDirectory::Draft draft;
    CheckpointRound round;
  };

  Queue& queue() const { return **queue_; }
  void HoldRounds(Tick ticks) const;
  void Advance(const Placement& placement, std::vector<wire::Report> reports);
  void Restore(Write& next);
  void Begin();
  void Finish(Attempt& attempt);

  World* world_;
  Host host_;
  std::optional<Tick> waiting_since_;
  std::unique_ptr<Queue>* queue_;
  CheckpointRound::OpenRounds reached_;
  CheckpointRecord record_;
  const CheckpointDirectory directory_{world_->disk, "/checkpoints"};
  std::optional<Attempt> attempt_;
  std::optional<Checkpoint> unrecorded_;
  std::optional<Checkpoint> origin_;  // Once this master has chosen it for the next generation.
};

}  // namespace gradwell::sim
