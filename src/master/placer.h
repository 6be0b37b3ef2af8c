#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/clock.h"
#include "master/balancer.h"
#include "master/census.h"
#include "records/placement.h"
#include "wire/chain.pb.h"

namespace gradwell {

struct PlacerOptions {
  // How long a server that could not catch up is left alone. It doubles each time.
  Seconds first_shunning{5};
  // How long after a server has left the store its port gets to show that it is dead. The next head
  // then has no read lease to wait for.
  Seconds time_for_proof{0.05};
  // How long a shard's last copy may be silent, or out of reach, before it counts as lost.
  Seconds lost_after{600};
};

// Decides each next placement. It has no I/O or clock, and remembers only timers, so the next
// master can resume any step. docs/replication.md lists its changes.
class Placer {
 public:
  explicit Placer(const PlacerOptions& options) : options_(options) {}

  // Nothing if there is nothing to do yet. A chain that changes gets the next epoch.
  std::optional<Placement> Next(const Placement& current, const Census& census,
                                Clock::time_point now);

 private:
  struct Accusation {
    Incarnation accused;
    Clock::time_point time;
  };
  struct Shunning {
    Clock::time_point until;
    Seconds length{0};
  };

  void UpdateTimers(const Placement& current, const Census& census, Clock::time_point now);
  void TakeFact(const wire::Fact& fact, Chain& chain, const Census& census, Clock::time_point now);
  void RemoveFailed(Chain& chain, const Census& census, Clock::time_point now) const;
  void RemoveSuspects(Chain& chain, const Census& census) const;
  // Or gives up waiting for it.
  void RecallAbsentee(Chain& chain, const Census& census) const;
  bool IsPrompt(Incarnation server, const Census& census) const;
  bool IsGoneForGood(Incarnation server, const Census& census, Clock::time_point now) const;
  // Which of the two is to leave a chain in which one waits for the other in vain.
  Incarnation Judge(Incarnation accuser, Incarnation accused, Seconds lease, Clock::time_point now);
  void Shun(Incarnation server, Clock::time_point now);
  Balancer::Servers ServersOf(const Placement& current, const Census& census,
                              Clock::time_point now) const;
  // Returns how many chains lack a copy because no server has the memory for it.
  uint32_t Balance(std::vector<Chain>& chains, Balancer::Servers servers, const Census& census,
                   Clock::time_point now);
  bool MayRestore(const std::vector<Chain>& chains, size_t servers, const Census& census,
                  Clock::time_point now);

  PlacerOptions options_;
  std::map<Incarnation, Clock::time_point> silent_since_;
  std::map<Incarnation, Clock::time_point> leaving_since_;
  std::map<Incarnation, Shunning> shunned_;
  std::map<Incarnation, Accusation> accusations_;  // By accuser, of servers that answer the master.
  std::pair<Generation, Clock::time_point> restore_wanted_since_;
};

}  // namespace gradwell
