// What Gradwell asks of the operating system, besides files, sockets and event loops. The simulator
// has its own version of system.cc, so the control plane must get its time, its threads and its
// unseeded numbers from nowhere else, and must hold no mutex while it waits.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "base/clock.h"
#include "base/descriptor.h"

namespace gradwell {

pid_t ProcessId();
// The processor time of this process, and of the calling thread.
Seconds ProcessTime();
Seconds ThreadTime();

// Returns whether any of the descriptors is ready. A signal ends the wait early.
bool PollFor(std::span<pollfd> descriptors, Seconds longest);

// A descriptor that is readable from the moment that it is raised.
Descriptor NewFlagDescriptor();
void RaiseFlag(const Descriptor& flag);

// Is joined when it is destroyed.
class Thread {
 public:
  explicit Thread(std::function<void()> work);
  ~Thread();

  static void StartDetached(std::function<void()> work);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

class Condition {
 public:
  // Returns the predicate's last value.
  bool WaitFor(std::unique_lock<std::mutex>& lock, Seconds longest,
               const std::function<bool()>& predicate);
  void NotifyAll() noexcept;

 private:
  std::condition_variable variable_;
};

}  // namespace gradwell
