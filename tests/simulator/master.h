#pragma once

#include <list>

#include "master/heartbeats.h"
#include "master/placer.h"
#include "master/takeover.h"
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
    Reign(World& world, Host host)
        : tenure(++world.store.tenure),
          queue(NewQueue(world, world.stored_queue, world.store.checkpoints.generation)),
          checkpointer(world, host, queue) {}

    uint64_t tenure;
    Placer placer{{.first_shunning = kLease / 4}};
    Heartbeats heartbeats;
    bool is_cut_off = false;
    std::unique_ptr<Queue> queue;
    Checkpointer checkpointer;
    std::map<Copy, Watched> lanes;
    std::set<Incarnation> dead;
    std::list<Trainer> trainers;
    std::shared_ptr<Write> write;
  };

  void FollowStore();
  void ProbeActive();
  bool Serve(Trainer& trainer);
  Census TakeCensus();
  void WatchServers(Census& census);
  void Listen(Copy lane, Watched& watched);
  void WriteToStore();
  void StepCheckpoints(Write& next);

  View view_;
  Tick viewed_at_ = 0;
  Tick contact_since_ = 0;
  Tick last_tick_ = 0;
  uint64_t trainers_ = 0;
  Takeover takeover_;
  std::optional<Reign> reign_;
};

}  // namespace gradwell::sim
