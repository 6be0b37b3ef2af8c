#pragma once

#include <memory>
#include <vector>

#include "master/placer.h"

namespace gradwell {

// The master's connections to every lane of the servers, on a thread of their own. They bring the
// lanes' facts, and proof within milliseconds that a server's process has ended.
class ServerWatch {
 public:
  ServerWatch();
  ~ServerWatch();

  // In place of those before.
  void Watch(std::vector<Node> nodes);
  // Returns whether there is news, waiting up to `longest` for some.
  bool AwaitNews(Seconds longest);
  // Sets the census's `dead` and `facts`.
  void Report(Census& census) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwell
