#pragma once

#include <list>

#include "master/placer.h"
#include "simulator/checkpointer.h"

namespace gradwell::sim {

// Runs a production Placer and Queue while it believes that it is the master.
class Master : public Process {
 public:
  Master(World& world, Incarnation self) : Process(world, self) { network().Listen(host(), self); }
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
  struct Reign {
    explicit Reign(World& world)
        : tenure(++world.store.tenure),
          queue(NewQueue(world, world.stored_queue, world.store.checkpoints.generation)),
          checkpointer(world, queue) {}

    uint64_t tenure;
    Placer placer{{.first_shunning = kLease / 4}};
    std::unique_ptr<Queue> queue;
    Checkpointer checkpointer;
    std::map<Copy, Watched> lanes;
    std::set<Incarnation> dead;
    std::list<Trainer> trainers;
    std::shared_ptr<Write> write;
  };

  void FollowStore();
  bool Serve(Trainer& trainer);
  Census TakeCensus();
  void WatchServers(Census& census);
  void WriteToStore();
  void StepCheckpoints(Write& next);

  View view_;
  Tick viewed_at_ = 0;
  Tick contact_since_ = 0;
  Tick last_tick_ = 0;
  uint64_t trainers_ = 0;
  std::optional<Reign> reign_;
};

}  // namespace gradwell::sim
