// What every server on an event loop needs.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "net/channel.h"

#include <boost/asio/steady_timer.hpp>

namespace gradwell {

// Runs a connection's coroutine. Whatever it throws is logged, and affects nothing else.
void Spawn(Loop& loop, const std::string& peer, Task<> task);

// Hands every new connection to `take`, for as long as the loop runs.
Task<> AcceptAll(Loop& loop, Listener& listener, std::function<void(Socket)> take);

Task<> Sleep(Loop& loop, Seconds time);

// Lets coroutines wait until there may be something new for them to do.
class Bell {
 public:
  explicit Bell(Loop& loop) : timer_(loop, Clock::time_point::max()) {}

  Task<> Wait();
  void Ring() { timer_.cancel(); }

 private:
  asio::steady_timer timer_;
};

// Coroutines that wait for a change to the server's state. Each waits on its own socket, so it also
// notices when its peer leaves.
class Sleepers {
 public:
  // It is forgotten once its owner lets go of it.
  void Add(std::weak_ptr<Readiness> sleeper);
  void WakeAll();
  bool empty() const;

 private:
  std::list<std::weak_ptr<Readiness>> sleepers_;
};

}  // namespace gradwell
