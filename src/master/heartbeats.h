#pragma once

#include <map>
#include <optional>
#include <vector>

#include "master/census.h"

namespace gradwell {

// Keeps track of which reactors answer the master, and of what they say. A lease shows only that a
// server can reach the store, and this shows that it can be reached. It has no I/O or clock.
class Heartbeats {
 public:
  Heartbeats(Seconds lease, Seconds failover) : lease_(lease), failover_(failover) {}

  // To be called several times in the failover time, with the servers to watch from now on. Returns
  // whether it is time to ask every reactor again.
  bool Tick(const std::vector<Node>& nodes, Clock::time_point now);
  // Returns whether it is the reactor's first, or ends a silence.
  bool Hear(Copy reactor, const wire::Heartbeat& heartbeat);
  // The server has taken a new connection, which is to be tried twice in a lease. A firewall may
  // let the master's old ones through, while no trainer can make one.
  void NoteNewConnection(Incarnation server);
  // Sets the census's `health` and `shard_bytes`.
  void Report(Census& census) const;

 private:
  struct Reactor {
    ServerHealth health = {.has_answered = false};
    uint64_t memory_refusals = 0;
    Seconds since_refusal = Seconds::max();
  };
  struct Server {
    // It starts to count when the next connection is due.
    Seconds connection_overdue{0};
    // Each false alarm doubles the silence that makes it a suspect, and a long calm halves that.
    int false_alarms = 0;
    Seconds calm{0};
  };

  Seconds PatienceWith(const Server& server) const {
    return failover_ * (1 << server.false_alarms);
  }

  Seconds lease_;
  Seconds failover_;
  std::map<Incarnation, Server> servers_;
  std::map<Copy, Reactor> reactors_;
  std::map<uint32_t, uint64_t> shard_bytes_;
  std::optional<Clock::time_point> last_tick_;
  Clock::time_point next_ask_;
};

}  // namespace gradwell
