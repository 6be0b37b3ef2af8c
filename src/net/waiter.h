#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/clock.h"

namespace gradwell {

// All the waiting of one blocking call: its deadline, its caller's chance to interrupt it, and the
// log line that says what is taking so long.
class Waiter {
 public:
  // Words for what is awaited, made only when they are needed.
  using Subject = std::function<std::string()>;

  // `check_interrupt` may be empty, and must outlive this. It runs several times a second during a
  // wait, and ends the call by throwing.
  Waiter(std::optional<Seconds> timeout, const std::function<void()>& check_interrupt)
      : timeout_(timeout), check_interrupt_(&check_interrupt) {}

  // Each throws Timeout, naming the subject, once the deadline has passed.
  void Poll(std::span<pollfd> descriptors, const Subject& subject);
  void Poll(int fd, short events, const Subject& subject);
  // Pauses before another attempt, for longer each time.
  void BackOff(const Subject& subject);
  // Does not wait. Returns the time that is left.
  Seconds CheckIn(const Subject& subject);

  bool expired() const { return timeout_ && Since(start_) >= *timeout_; }
  // For one step of the call, which may take no longer than `limit`. It logs nothing.
  Waiter Attempt(Seconds limit) const;

 private:
  bool PollOnce(std::span<pollfd> descriptors, Seconds longest, const Subject& subject);

  Clock::time_point start_ = Clock::now();
  std::optional<Seconds> timeout_;
  const std::function<void()>* check_interrupt_;
  Seconds next_check_{0.1};
  Seconds next_report_{5};
  Seconds pause_{0.001};
};

}  // namespace gradwell
