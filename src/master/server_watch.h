#pragma once

#include <map>
#include <set>
#include <vector>

#include "master/heartbeats.h"
#include "master/leader_context.h"
#include "master/vitals.h"
#include "net/reactor_link.h"

namespace gradwell {

// The master's connections to every reactor of the servers. They bring the reactors' facts and
// heartbeats, and proof within milliseconds that a server's process has ended, and they carry a
// checkpoint's commands.
class ServerWatch {
 public:
  // The context must outlive this.
  explicit ServerWatch(LeaderContext& context)
      : context_(&context),
        heartbeats_(Seconds(context.settings().lease_seconds),
                    Seconds(context.settings().failover_seconds)) {}

  // In place of those before.
  void Watch(std::vector<Node> nodes);
  // To be called several times in the failover time.
  void Tick();
  // In place of those before. A reactor that is not listed is told to do nothing.
  void Command(std::map<Copy, wire::CheckpointCommands> commands);

  std::vector<wire::SnapshotReport> Reports() const;
  // Sets all that the census has from the servers themselves.
  void Report(Census& census) const;

  // Of those that are watched or that the roster places shards on, and one last time of the rest.
  std::map<Incarnation, Pulse> TakePulses(const Roster& roster);
  // What the servers last said. It asks them again.
  std::map<Incarnation, wire::Usage> TakeUsage();

 private:
  void Link(const Node& node, Copy reactor);
  void KeepDialing(const Node& node);
  Task<> Listen(Copy reactor, std::shared_ptr<Duplex> connection);
  Task<> Tell(Copy reactor, std::shared_ptr<Duplex> connection);

  LeaderContext* context_;
  std::vector<Node> nodes_;
  std::set<Incarnation> dead_;
  std::map<Copy, wire::ServerStatus> statuses_;
  Vitals vitals_;
  Heartbeats heartbeats_;

  std::map<Copy, wire::CheckpointCommands> commands_;
  uint64_t commands_sent_ = 0;
  uint64_t usage_asks_ = 1;
  uint64_t heartbeat_asks_ = 1;
  AsyncEvent has_more_to_tell_{context_->loop()};
  std::map<Copy, ReactorLink> links_;
  std::map<Incarnation, ReactorLink> dialers_;
};

}  // namespace gradwell
