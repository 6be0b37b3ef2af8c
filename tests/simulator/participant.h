#pragma once

#include "membership/lease_keeper.h"
#include "simulator/world.h"

namespace gradwell::sim {

// Carries a daemon's requests to the store for a production LeaseKeeper, and watches the roster.
class Participant {
 public:
  Participant(World& world, Incarnation self, const char* role);

  // Once a tick. Returns whether it is registered, which all that follows needs.
  bool Run();

  const Member& self() const { return keeper_.self(); }
  const Roster& roster() const { return *roster_; }
  bool IsSteady() const { return keeper_.IsSteady({}, now()); }
  Clock::time_point leased_until() const;

  // Nothing while the store is slow, or out of reach.
  std::optional<StoreReply> Ask(const StoreRequest& request);
  // Returns the result once there is one.
  std::optional<CommitResult> Advance(ConfirmedCommit& commit);

  // Starts to claim the seat, if that can be had now.
  void Bid(const std::string& seat);
  bool is_bidding() const { return bid_.has_value(); }
  // Returns the tenure when the bid has won.
  std::optional<Revision> AdvanceBid();
  void Release(const std::string& seat, Revision tenure);
  // As at a clean exit.
  void Leave() { Ask(RevokeLease{keeper_.lease()}); }

 private:
  Clock::time_point now() const { return world_->Time(world_->now); }

  World* world_;
  Host host_;
  LeaseKeeper keeper_;
  std::shared_ptr<const Roster> roster_;
  std::optional<LeaseKeeper::Bid> bid_;
};

}  // namespace gradwell::sim
