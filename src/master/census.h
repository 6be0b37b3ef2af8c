#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "membership/roster.h"
#include "wire/chain.pb.h"

namespace gradwell {

// What a server's heartbeats show.
struct ServerHealth {
  bool has_answered = true;  // This master, on every reactor.
  // Of the reactor that has been silent for longest. The second leaves out time for which the
  // master stood still, and so could not ask.
  Seconds since_answer{0};
  Seconds silence{0};
  // By its heartbeats alone, and the failover time. Between the two it is neither.
  bool is_prompt = true;
  bool is_suspect = false;
  uint64_t memory_limit_bytes = std::numeric_limits<uint64_t>::max();
  bool lacks_memory = false;  // It has refused some within the last lease.
  bool cannot_write = false;
  bool cannot_read = false;
};

// What the master knows of the servers. None of it need be true for updates to be safe.
struct Census {
  // What the store says. The roster must have settings, and `start` describes the master's flags.
  static Census Of(const Roster& roster, bool steady, const std::string& start);

  uint32_t shards = 0;
  uint32_t replicas = 1;
  uint32_t desired_servers = 1;
  Seconds lease{};

  std::vector<Node> serving;  // Those that hold an index.
  std::set<Incarnation> leaving;
  std::set<Incarnation> dead;  // By proof.
  std::vector<wire::Fact> facts;
  std::map<Incarnation, ServerHealth> health;
  std::map<uint32_t, uint64_t> shard_bytes;  // The memory that one copy takes.
  // The store has answered for a whole lease, so a server that it does not list is silent.
  bool steady = false;
  // Some client has relied on the shards, so an empty one can no longer stand in for one.
  bool used = false;
  // If it is above the placement's, all shards are to start again from this checkpoint, or from
  // nothing.
  Generation generation{};
  std::string origin;

  ServerHealth HealthOf(Incarnation server) const {
    const auto found = health.find(server);
    return found == health.end() ? ServerHealth() : found->second;
  }
  // The gap between these two keeps a master that is itself cut off from telling servers apart by
  // the order in which they last answered.
  bool IsResponsive(Incarnation server) const {
    const ServerHealth found = HealthOf(server);
    return found.has_answered && found.since_answer < lease / 2;
  }
  bool IsUnreachable(Incarnation server) const { return HealthOf(server).silence > lease; }
  // Whether the master cannot reach some live server that holds an index, and hears from no other.
  // One that has only just come says nothing either way.
  bool IsCutOff() const {
    bool any = false;
    for (const Node& node : serving) {
      if (dead.contains(node.incarnation)) continue;
      const bool is_unreachable = IsUnreachable(node.incarnation);
      if (!is_unreachable && HealthOf(node.incarnation).has_answered) return false;
      any |= is_unreachable;
    }
    return any;
  }
};

}  // namespace gradwell
