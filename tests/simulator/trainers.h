// The simulated trainers, which take their work from whichever master they believe in.
#pragma once

#include <deque>

#include "simulator/workload.h"
#include "wire/tasks.pb.h"

namespace gradwell::sim {

class Trainer : public Caller {
 protected:
  using Caller::Caller;

  // Returns false if an ask that is on its way will get no answer.
  bool CheckMaster();
  // Returns false if there is no master to tell.
  bool Tell(wire::TrainerNote note);
  bool Receive(wire::TaskAnswer& answer) { return master_.value().Receive(answer) != nullptr; }
  // What a new master is to hear first, besides the last thing done.
  virtual std::vector<uint64_t> Held() const { return {}; }
  // Repeats its progress a few times in a lease, as a real trainer does while it waits for a
  // server.
  void Wait() override;

  Generation granted_in_{};
  uint64_t floor_ = 0;
  wire::TaskProgress progress_;  // In the work that it is calling servers for.

 private:
  void Send(wire::TrainerNote note);

  std::optional<End> master_;
  Revision tenure_{};
  std::optional<wire::TrainerNote> last_done_;
  Tick next_heartbeat_ = 0;
};

class TaskTrainer : public Trainer {
 public:
  TaskTrainer(World& world, Incarnation self, const Ledger& ledger)
      : Trainer(world, self), ledger_(&ledger) {}

 private:
  enum class State { kIdle, kAsking, kGranted, kCounting, kPushing, kEnded };

  void Continue() override;
  bool EnterGeneration(Generation generation) override;
  void Ask();
  void Count();
  void PushNext();

  const Ledger* ledger_;
  State state_ = State::kIdle;
  wire::TaskStream task_;
  uint64_t applied_ = 0;
  std::vector<uint64_t> counts_;
  Update update_;
};

// Does as a RoundFeed does. Some read ahead.
class RoundTrainer : public Trainer {
 public:
  RoundTrainer(World& world, Incarnation self, Ledger& ledger)
      : Trainer(world, self), ledger_(&ledger), depth_(1 + world.random.Below(3)) {}

 private:
  enum class State { kIdle, kAsking, kPulling, kPushing, kComparing, kEnded };

  void Continue() override;
  bool EnterGeneration(Generation generation) override;
  std::vector<uint64_t> Held() const override { return {held_.begin(), held_.end()}; }
  void Choose();
  void Take(const wire::TaskAnswer& answer);
  void StartBatch();
  void Push();
  void Compare();
  void Finish();
  void StartNamed(State state, const TaskUpdate& task = {});

  Ledger* ledger_;
  const size_t depth_;
  const DatasetRecord dataset_ = world().store.queue().Dataset();
  const RoundGrid grid_ = dataset_.grid();
  State state_ = State::kIdle;
  std::deque<uint64_t> held_;
  bool got_nothing_ = false;  // At its last ask for more.
  bool must_apply_ = false;
  wire::Round named_;
  wire::TaskStream stream_;
  std::vector<uint64_t> counts_;
  Update update_;
  SyncBatch batch_;
};

}  // namespace gradwell::sim
