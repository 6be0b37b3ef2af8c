#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "master/census.h"
#include "records/placement.h"

namespace gradwell {

// Chooses where copies go. In order of importance: servers have memory left to train in, every
// shard has all its copies, none is on a server that is leaving, they are on different hosts,
// servers hold equally many, and servers head equally many. Each move is from the fullest server to
// the emptiest, so there are as few as can be.
class Balancer {
 public:
  struct Servers {
    std::vector<Node> known;  // Any others that the chains use.
    std::vector<Node> serving;
    std::set<Incarnation> leaving;
    std::set<Incarnation> dispensable;  // Leaving, and may go with nobody in their place.
    std::set<Incarnation> shunned;      // They keep what they have, and get no more.
  };

  // Changes the chains in place, but not their epochs. The census must outlive this.
  Balancer(std::vector<Chain>& chains, Servers servers, const Census& census);

  // Gives empty members to chains that have none.
  void FoundLostChains();
  // Takes back copies that repairs gave to servers which now need the memory for training. Returns
  // those servers.
  std::set<Incarnation> FreeMemory();
  // A few for each server at a time, and only in chains that are not moving.
  void StartMoves();
  // The chains that lack a copy only because no server has the memory for it.
  uint32_t CountWithoutRoom() const;

 private:
  // As it will be when the moves under way are over.
  struct Load {
    int copies = 0;
    int heads = 0;
    int transfers = 0;   // Snapshots that it is sending or taking.
    uint64_t bytes = 0;  // With the copies that it is about to lose.
    std::vector<int> reactor_copies;
    std::string host;
    bool serving = false;
  };

  void Count(const Chain& chain, int sign);
  uint64_t BytesOf(const Chain& chain) const;
  // As a share of its limit, with that many bytes more.
  double FullnessOf(Incarnation server, uint64_t more = 0) const;
  bool HasRoomFor(const Chain& chain, Incarnation server) const;
  bool MustFreeMemory(Incarnation server) const;
  bool LacksRoom(const Chain& chain) const;
  // Returns whether it started a move.
  bool MakeRoomFor(const Chain& wanting, Incarnation to);
  uint32_t CopiesThatFit() const;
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
  void MoveHead(Chain& chain, Incarnation to);
  void AvoidStuckDisk(Chain& chain);

  std::vector<Chain>* chains_;
  Servers servers_;
  const Census* census_;
  size_t replicas_;
  int fair_share_;  // The copies that each server holds when all are there.
  std::map<Incarnation, Load> loads_;
  std::map<std::string, Incarnation> one_on_host_;  // Of the serving.
  bool unfinished_ = false;  // A more important move is waiting for its turn.
};

}  // namespace gradwell
