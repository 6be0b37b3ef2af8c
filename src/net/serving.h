// What every server on an event loop needs.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "base/system.h"
#include "net/channel.h"

namespace gradwell {

// Runs a connection's coroutine. Whatever it throws is logged, and affects nothing else.
void Spawn(Loop& loop, const std::string& peer, Task<> task);

// Hands every new connection to `take`, for as long as the loop runs.
Task<> AcceptAll(Loop& loop, Listener& listener, std::function<void(Socket)> take);

Task<> Sleep(Loop& loop, Seconds time);

// Threads that run a loop for as long as this lives. Work that has not begun by then never does.
class LoopThreads {
 public:
  explicit LoopThreads(Loop& loop, size_t count = 1);
  ~LoopThreads() { loop_->Stop(); }

  // Ends them once all that has been posted so far is done.
  void Join() {
    loop_->Post([this] { loop_->Stop(); });
    threads_.clear();
  }

 private:
  Loop* loop_;
  std::list<Thread> threads_;
};

// For work that may block.
class ThreadPool {
 public:
  explicit ThreadPool(size_t size) : loop_(static_cast<int>(size)), threads_(loop_, size) {}

  void Post(std::function<void()> work) { loop_.Post(std::move(work)); }
  void Join() { threads_.Join(); }

 private:
  Loop loop_;
  LoopThreads threads_;
};

// Lets coroutines wait until there may be something new for them to do.
class AsyncEvent {
 public:
  explicit AsyncEvent(Loop& loop) : timer_(loop, Clock::time_point::max()) {}

  Task<> Wait() { return timer_.Wait(); }
  void NotifyAll() { timer_.Wake(); }

 private:
  Timer timer_;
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
