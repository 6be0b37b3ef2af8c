#pragma once

#include <functional>
#include <map>
#include <memory>

#include "chain/shard_set.h"
#include "net/reactor_link.h"
#include "server/held_replies.h"
#include "server/meter.h"
#include "server/publisher.h"
#include "server/reactor_files.h"
#include "server/reactor_spill.h"
#include "server/waiting_requests.h"

namespace gradwell {

// One server thread: its shards, and the connections that carry their messages. All but loop() and
// Stop() is for that thread alone.
class Reactor {
 public:
  struct Services {
    std::function<Clock::time_point()> leased_until;
    std::function<void(Retired)> retire;
    Offload write;
    Offload load;
    Offload spill;
    Credentials credentials;
    size_t memory_limit_bytes;
    std::function<void(uint32_t reactor, const wire::Usage&)> post_usage;
  };

  Reactor(uint32_t shard_count, Copy self, MemoryPool& pool, const ChainOptions& options,
          Services services);
  ~Reactor() { links_.clear(); }

  Loop& loop() { return loop_; }

  void Stop() {
    loop_.Stop();
    files_.Stop();
  }

  void Follow(const Placement& placement);
  // Serves a greeted connection until it ends. `hold` is kept for as long.
  Task<> Serve(wire::Hello::Peer peer, FrameStream stream, std::shared_ptr<void> hold);

 private:
  using Connection = std::shared_ptr<Duplex>;

  Task<> ServeClient(Duplex& client);
  // Starts to fetch the rows that it needs, if those are what it waits for.
  bool CanRun(WaitingRequests::Waiting& waiting);
  Task<> WaitWithRequest(Duplex& client, HeldReplies& held);
  // Sends the oldest reply if its chains have its writes, and otherwise waits for any news.
  Task<> SendHeldOrWait(Duplex& client, HeldReplies& held);
  Task<> ServePredecessor(Connection predecessor);
  Task<> ServeMaster(Connection master);
  Task<> ServeSubscriber(Duplex& replica);
  Task<> ServeSuccessor(Copy successor, Connection connection);
  // Runs `queue`, which returns whether it had a frame, whenever the shards may have more to say.
  Task<> KeepSending(Connection connection, std::function<bool(FrameStream&)> queue);
  Task<> Tick();
  Task<> KeepPublishing();
  Task<> PostUsage(uint32_t reactor);
  void FreeRetired();
  void OnNewsOfDisk();
  wire::Usage ReadUsage();
  Moment Now() const { return {Clock::now(), leased_until_}; }

  const Services services_;
  ReactorSpill spill_;
  ShardSet shards_;
  Publisher publisher_;
  Answers answers_;
  ReactorMeter meter_;
  std::optional<Clock::time_point> heard_from_master_;
  StepFrame frame_;
  Clock::time_point leased_until_;
  uint64_t predecessors_ = 0;
  Loop loop_;
  AsyncEvent changed_{loop_};
  AsyncEvent published_{loop_};
  ReactorFiles files_;
  std::map<Copy, ReactorLink> links_;
};

}  // namespace gradwell
