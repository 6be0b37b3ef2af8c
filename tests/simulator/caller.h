#pragma once

#include "calls/exchange.h"
#include "simulator/world.h"

namespace gradwell::sim {

// Carries plans out with a production Exchange, and retries as the real Session does.
class Caller : public Process {
 public:
  Caller(World& world, Incarnation self)
      : Process(world, self), plan_(world.shards, world.piece_bytes) {}

  void Run() final;
  bool idle() const { return !calling_; }
  // Of the shards that it has been calling.
  Generation generation() const { return generation_; }

 protected:
  // Runs whenever no call is under way. It may fill the plan in, and then Start().
  virtual void Continue() = 0;
  // Runs whenever one is.
  virtual void Wait() {}

  // Runs in place of all else from when it has seen a later generation until it returns true.
  virtual bool EnterGeneration(Generation /*generation*/) {
    GiveUp();
    return true;
  }

  Exchange& exchange() { return exchange_.value(); }
  // Drops any call, and starts a new stream.
  void GiveUp();
  Plan& plan() { return plan_; }
  void Start(const TaskUpdate& task = {});
  bool applied() const { return exchange_->applied(); }

 private:
  void FollowPlacement();
  void StartOver();
  bool Connect();
  bool Advance(uint32_t route);

  Plan plan_;
  Revision placed_at_{};
  Routing routing_;
  std::optional<Exchange> exchange_;
  std::map<Copy, End> links_;
  Generation generation_{};
  bool calling_ = false;
  Tick retry_at_ = 0;
  wire::Request request_;
  wire::Reply reply_;
  wire::Pieces pieces_;
};

}  // namespace gradwell::sim
