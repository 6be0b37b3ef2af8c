#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "shard/placement.h"

namespace gradwell {

// Chooses where copies go. In order of importance: every shard has all its copies, none is on a
// server that is leaving, they are on different hosts, servers hold equally many, and servers head
// equally many. Each move is from the fullest server to the emptiest, so there are as few as can
// be.
class Balancer {
 public:
  struct Servers {
    std::vector<Node> known;  // Any others that the chains use.
    std::vector<Node> serving;
    std::set<Incarnation> leaving;
    std::set<Incarnation> dispensable;  // Leaving, and may go with nobody in their place.
    std::set<Incarnation> shunned;      // They keep what they have, and get no more.
  };

  // Changes the chains in place, but not their epochs.
  Balancer(std::vector<Chain>& chains, Servers servers, uint32_t replicas);

  // Gives empty members to chains that have none.
  void FoundLostChains();
  // A few for each server at a time, and only in chains that are not moving.
  void StartMoves();

 private:
  // As it will be when the moves under way are over.
  struct Load {
    int copies = 0;
    int heads = 0;
    int transfers = 0;  // Snapshots that it is sending or taking.
    std::vector<int> lane_copies;
    std::string host;
    bool serving = false;
  };

  void Count(const Chain& chain, int sign);
  bool IsAvailable(const Chain& chain) const;
  bool AllAreLeaving(const Chain& chain) const;
  int CountOnHost(const Chain& chain, Incarnation server, std::optional<Incarnation> without) const;
  std::optional<Incarnation> ChooseServer(const Chain& chain,
                                          std::optional<Incarnation> leaver) const;
  Copy CopyOn(Incarnation server) const;
  bool TryMove(Chain& chain, Incarnation to, std::optional<Incarnation> leaver);
  void Repair(Chain& chain);
  void Spread(Chain& chain);
  bool EvenOutCopies();
  void EvenOutHeads();

  std::vector<Chain>* chains_;
  Servers servers_;
  size_t replicas_;
  std::map<Incarnation, Load> loads_;
  std::map<std::string, Incarnation> one_on_host_;  // Of the serving.
  bool unfinished_ = false;  // A more important move is waiting for its turn.
};

}  // namespace gradwell
