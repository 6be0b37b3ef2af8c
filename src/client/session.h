#pragma once

#include <poll.h>

#include <optional>
#include <vector>

#include "client/cluster.h"
#include "client/exchange.h"
#include "client/plan.h"
#include "net/frame_stream.h"
#include "net/waiter.h"

namespace gradwell {

// A stream of updates with its own connections, used by one call at a time. That call does all the
// I/O on its own thread, because handing a request to another thread costs more than sending it.
class Session {
 public:
  explicit Session(Cluster& cluster);

  // An empty plan for the caller to fill in.
  Plan& NewPlan();
  // Carries the plan out on all servers in parallel, reconnecting and resending until the waiter's
  // deadline. Throws wire::Refused if a shard refuses. The session is usable after any error.
  void Run(const TaskUpdate& task, Waiter& waiter);

  const Exchange& exchange() const { return exchange_; }

 private:
  struct Link {
    std::optional<FrameStream> stream;
    Incarnation server{};
    bool in_payload = false;  // Whether a reply's message is read and its payload is not.
    wire::Pieces destinations;
  };

  void Converse(Waiter& waiter);
  void Dial(uint32_t route, Waiter& waiter);
  void DropReplaced();
  void Advance(uint32_t route, short ready, Waiter& waiter);
  void Receive(uint32_t route);
  void Send(uint32_t route);

  Cluster* cluster_;
  Plan plan_;
  Exchange exchange_;
  std::vector<Link> links_;
  std::vector<pollfd> polled_;  // For each route; those that are finished have no descriptor.
  wire::Request request_;
  wire::Pieces payload_;
  wire::Reply reply_;
};

}  // namespace gradwell
