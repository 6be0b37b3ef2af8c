#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/clock.h"
#include "master/balancer.h"
#include "shard/placement.h"
#include "wire/chain.pb.h"

namespace gradwell {

// What the master knows of the servers. None of it need be true for updates to be safe.
struct Census {
  uint32_t shards = 0;
  uint32_t replicas = 1;
  uint32_t desired_servers = 1;
  Seconds lease{};
  std::vector<Node> serving;  // Those that hold an index.
  std::set<Incarnation> leaving;
  std::set<Incarnation> dead;  // By proof.
  std::vector<wire::Fact> facts;
  // The store has answered for a whole lease, so a server that it does not list is silent.
  bool steady = false;
  // Some client has relied on the shards, so an empty one can no longer stand in for one.
  bool used = false;
  // If it is above the placement's, all shards are to start again from this checkpoint, or from
  // nothing.
  Generation generation{};
  std::string origin;
};

struct PlacerOptions {
  // How long a server that could not catch up is left alone. It doubles each time.
  Seconds first_shunning{5};
  // How long a shard's last copy may be silent before it counts as lost.
  Seconds lost_after{600};
};

// Decides each next placement. It has no I/O or clock, and remembers only timers, so the next
// master can resume any step. docs/replication.md has the table of its changes.
class Placer {
 public:
  explicit Placer(const PlacerOptions& options) : options_(options) {}

  // Nothing if there is nothing to do yet. A chain that changes gets the next epoch.
  std::optional<Placement> Next(const Placement& current, const Census& census,
                                Clock::time_point now);

 private:
  struct Shunning {
    Clock::time_point until;
    Seconds length{0};
  };

  void UpdateTimers(const Placement& current, const Census& census, Clock::time_point now);
  void TakeFact(const wire::Fact& fact, Chain& chain, const Census& census, Clock::time_point now);
  void RemoveFailed(Chain& chain, const Census& census, Clock::time_point now) const;
  void Shun(Incarnation server, Clock::time_point now);
  Balancer::Servers ServersOf(const Placement& current, const Census& census,
                              Clock::time_point now) const;
  bool MayRestore(const std::vector<Chain>& chains, size_t servers, const Census& census,
                  Clock::time_point now);

  PlacerOptions options_;
  std::map<Incarnation, Clock::time_point> silent_since_;
  std::map<Incarnation, Clock::time_point> leaving_since_;
  std::map<Incarnation, Shunning> shunned_;
  std::pair<Generation, Clock::time_point> restore_wanted_since_;
};

}  // namespace gradwell
