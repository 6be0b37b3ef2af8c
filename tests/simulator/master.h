#pragma once

#include <list>

#include "master/placer.h"
#include "master/task_queue.h"
#include "simulator/world.h"

namespace gradwell::sim {

// Runs a production Placer and TaskQueue while it believes that it is the master.
class Master : public Process {
 public:
  Master(World& world, Incarnation self) : Process(world, self) { network().Listen(host(), self); }
  ~Master() override { network().StopListening(host()); }

  void Run() override;

 private:
  struct Watched {
    std::optional<End> end;
    wire::Facts facts;
  };
  struct Trainer {
    TrainerId id;
    End end;
  };
  struct Reign {
    uint64_t tenure;
    Placer placer;
    TaskQueue queue;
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

  View view_;
  Tick viewed_at_ = 0;
  Tick contact_since_ = 0;
  Tick last_tick_ = 0;
  uint64_t trainers_ = 0;
  std::optional<Reign> reign_;
};

}  // namespace gradwell::sim
