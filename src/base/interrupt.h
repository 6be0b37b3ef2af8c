// Turns Ctrl-C into an exception, so that a command's destructors stop its child processes and
// remove its drafts. Long loops and waits call ThrowIfInterrupted().
#pragma once

#include <exception>

namespace gradwell {

class Interrupted : public std::exception {
 public:
  explicit Interrupted(int signal) : signal_(signal) {}

  int signal() const { return signal_; }
  const char* what() const noexcept override { return "stopped by a signal"; }

 private:
  int signal_;
};

// Catches SIGINT, SIGTERM and SIGHUP. The same signal a second time ends the process at once.
// Only the executable calls this: a library leaves signals to its host.
void CatchInterrupts();

void ThrowIfInterrupted();

// Returns whether a signal has arrived, and forgets it, so that a command can wait for its last
// work as it does for any other.
bool TakeInterrupt();

// Sleeps until one of those signals has arrived, then throws.
[[noreturn]] void WaitForInterrupt();

}  // namespace gradwell
