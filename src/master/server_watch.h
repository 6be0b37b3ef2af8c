#pragma once

#include <map>
#include <memory>
#include <vector>

#include "master/placer.h"
#include "monitor/sighting.h"
#include "net/credentials.h"
#include "store/store.h"

namespace gradwell {

// The master's connections to every lane of the servers, on a thread of their own. They bring the
// lanes' facts and heartbeats, and proof within milliseconds that a server's process has ended, and
// carry a checkpoint's orders to them. Thread-safe.
class ServerWatch {
 public:
  ServerWatch(Revision tenure, const Credentials& credentials);
  ~ServerWatch();

  // In place of those before. To be called several times in a lease.
  void Watch(std::vector<Node> nodes, Seconds lease);
  // In place of those before. A lane that is not listed is told to do nothing.
  void Order(std::map<Copy, wire::Orders> orders);

  // Returns whether there is news since `seen`, which it updates, waiting up to `longest` for some.
  bool AwaitNews(uint64_t& seen, Seconds longest);
  std::vector<wire::Report> Reports() const;
  // Sets all that the census has from the servers themselves.
  void Report(Census& census) const;

  // Of those that are watched or that the roster places shards on, and one last time of the rest.
  std::map<Incarnation, Pulse> TakePulses(const Roster& roster);
  // What the servers last said. It asks them again.
  std::map<Incarnation, wire::Usage> TakeUsage();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwell
