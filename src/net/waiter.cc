#include "net/waiter.h"

#include <algorithm>
#include <cerrno>

#include "base/fail.h"
#include "base/log.h"

namespace gradwell {
namespace {

constexpr Seconds kCheckInterval{0.1};
constexpr Seconds kReportInterval{30};

}  // namespace

void Waiter::Poll(std::span<pollfd> descriptors, const Subject& subject) {
  while (!PollOnce(descriptors, kCheckInterval, subject)) {
  }
}

void Waiter::Poll(int fd, short events, const Subject& subject) {
  pollfd descriptor = {fd, events, 0};
  Poll({&descriptor, 1}, subject);
}

void Waiter::BackOff(const Subject& subject) {
  PollOnce({}, pause_, subject);
  CheckIn(subject);
  pause_ = std::min(2 * pause_, kCheckInterval);
}

Waiter Waiter::Attempt(Seconds limit) const {
  Waiter attempt(timeout_ ? std::min(limit, *timeout_ - Since(start_)) : limit, *check_interrupt_);
  attempt.next_report_ = Seconds::max();
  return attempt;
}

Seconds Waiter::CheckIn(const Subject& subject) {
  const Seconds elapsed = Since(start_);
  if (elapsed >= next_check_ && *check_interrupt_) {
    next_check_ = elapsed + kCheckInterval;
    (*check_interrupt_)();
  }
  if (timeout_ && elapsed >= *timeout_) {
    Fail<Timeout>("timed out after {:g} s waiting for {}", timeout_->count(), subject());
  }
  if (elapsed >= next_report_) {
    next_report_ = elapsed + kReportInterval;
    Log(LogLevel::kInfo, "waiting for {}", subject());
  }
  return timeout_ ? *timeout_ - elapsed : Seconds::max();
}

bool Waiter::PollOnce(std::span<pollfd> descriptors, Seconds longest, const Subject& subject) {
  const auto wait =
      std::chrono::ceil<std::chrono::milliseconds>(std::min(longest, CheckIn(subject)));
  const int ready = poll(descriptors.data(), descriptors.size(), static_cast<int>(wait.count()));
  if (ready < 0 && errno != EINTR) FailWithErrno(errno, "cannot wait on sockets");
  return ready > 0;
}

}  // namespace gradwell
