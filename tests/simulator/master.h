#pragma once

#include <list>

#include "master/heartbeats.h"
#include "master/placement_writer.h"
#include "master/takeover.h"
#include "records/keys.h"
#include "simulator/checkpointer.h"
#include "simulator/participant.h"

namespace gradwell::sim {

// Runs a production PlacementWriter and Queue while it believes that it is the master.
class Master : public Process {
 public:
  Master(World& world, Incarnation self)
      : Process(world, self), member_(world, self, roles::kMaster) {
    network().Listen(host(), self);
  }
  ~Master() override { network().StopListening(host()); }

  void Run() override;

 private:
  struct Watched {
    std::optional<End> end;
    wire::Facts facts;
    std::string told;
  };
  struct Trainer {
    TrainerId id;
    End end;
  };
  struct Leadership {
    Leadership(World& world, Host host, Revision won)
        : tenure(won),
          queue(NewQueue(world, world.store.queue(), world.store.roster()->checkpoints.generation)),
          checkpointer(world, host, queue) {}

    Revision tenure;
    Transaction::Guard guard = {std::string(keys::kTenures) + keys::kMasterSeat, tenure};
    PlacementWriter placement{guard, {.first_shunning = kLease / 4}};
    Heartbeats heartbeats;
    bool is_cut_off = false;
    std::unique_ptr<Queue> queue;
    Checkpointer checkpointer;
    std::map<Copy, Watched> lanes;
    std::set<Incarnation> dead;
    std::list<Trainer> trainers;
    Write write;
    std::optional<ConfirmedCommit> commit;  // Of that write, while it is under way.
  };

  void Campaign();
  void ProbeActive();
  bool Serve(Trainer& trainer);
  void WatchServers(Census& census);
  void Listen(Copy lane, Watched& watched);
  void KeepPlacement();
  void WriteToStore();
  void StepCheckpoints(Write& next);

  Participant member_;
  Tick campaigns_from_ = 0;
  Tick last_tick_ = 0;
  uint64_t trainers_ = 0;
  Takeover takeover_;
  std::optional<Leadership> leading_;
};

}  // namespace gradwell::sim
