#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/clock.h"

namespace gradwell {

class StopSignal;

// All the waiting of one blocking call: its deadline, its caller's chance to interrupt it, and the
// log line that says what is taking so long.
class Waiter {
 public:
  // Words for what is awaited, made only when they are needed.
  using Subject = std::function<std::string()>;

  static constexpr Seconds kCheckInterval{0.1};

  explicit Waiter(std::optional<Seconds> timeout) : timeout_(timeout) {}
  // `check_interrupt` may be empty, and must outlive this. It runs at every kCheckInterval of a
  // wait, and ends the call by throwing.
  Waiter(std::optional<Seconds> timeout, const std::function<void()>& check_interrupt)
      : timeout_(timeout), check_interrupt_(&check_interrupt) {}
  Waiter(std::optional<Seconds> timeout, const StopSignal& stop)
      : timeout_(timeout), stop_(&stop) {}

  // Each throws Timeout, naming the subject, once the deadline has passed.
  void Poll(std::span<pollfd> descriptors, const Subject& subject);
  void Poll(int fd, short events, const Subject& subject);
  // Returns false after kCheckInterval, so that the caller can look at something else too.
  bool PollBriefly(std::span<pollfd> descriptors, const Subject& subject);
  // Pauses before another attempt, for longer each time.
  void BackOff(const Subject& subject);
  void Pause(Seconds time, const Subject& subject);
  // Does not wait. Returns the time that is left.
  Seconds CheckIn(const Subject& subject);

  bool expired() const { return timeout_ && Since(start_) >= extension_ + *timeout_; }
  // Starts the deadline and the back-off afresh, after a sign that what is awaited is coming.
  void Renew();

  // This waiter, saying what it waits for almost at once. For waits that need a person to act.
  Waiter Outspoken() const;
  Waiter Silent() const;
  // For one step of the call, which may take no longer than `limit`. It logs nothing.
  Waiter Attempt(Seconds limit) const;
  // This waiter with a second check beside its own, which must outlive the result.
  Waiter Checking(const std::function<void()>& check) const;

 private:
  static constexpr Seconds kFirstPause{0.001};

  bool PollOnce(std::span<pollfd> descriptors, Seconds longest, const Subject& subject);

  Clock::time_point start_ = Clock::now();
  std::optional<Seconds> timeout_;
  Seconds extension_{0};
  const std::function<void()>* check_interrupt_ = nullptr;
  const std::function<void()>* second_check_ = nullptr;
  const StopSignal* stop_ = nullptr;
  Seconds next_check_ = kCheckInterval;
  Seconds next_report_{5};
  Seconds pause_ = kFirstPause;
};

}  // namespace gradwell
