#include "net/waiter.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "base/log.h"
#include "base/worker.h"

namespace gradwell {
namespace {

constexpr Seconds kReportInterval{30};

}  // namespace

void Waiter::Poll(std::span<pollfd> descriptors, const Subject& subject) {
  while (!PollBriefly(descriptors, subject)) {
  }
}

void Waiter::Poll(int fd, short events, const Subject& subject) {
  pollfd descriptor = {fd, events, 0};
  Poll({&descriptor, 1}, subject);
}

bool Waiter::PollBriefly(std::span<pollfd> descriptors, const Subject& subject) {
  return PollOnce(descriptors, kCheckInterval, subject);
}

void Waiter::BackOff(const Subject& subject) {
  Pause(pause_, subject);
  CheckIn(subject);
  pause_ = std::min(2 * pause_, kCheckInterval);
}

void Waiter::Pause(Seconds time, const Subject& subject) {
  const Clock::time_point start = Clock::now();
  for (Seconds left = time; left > Seconds(0); left = time - Since(start)) {
    PollOnce({}, stop_ != nullptr ? left : std::min(left, kCheckInterval), subject);
  }
}

void Waiter::Renew() {
  extension_ = Since(start_);
  pause_ = kFirstPause;
}

Waiter Waiter::Outspoken() const {
  Waiter waiter = *this;
  waiter.next_report_ = Since(start_) + Seconds(0.5);
  return waiter;
}

Waiter Waiter::Silent() const {
  Waiter waiter = *this;
  waiter.next_report_ = Seconds::max();
  return waiter;
}

Waiter Waiter::Attempt(Seconds limit) const {
  Waiter attempt(timeout_ ? std::min(limit, extension_ + *timeout_ - Since(start_)) : limit);
  attempt.check_interrupt_ = check_interrupt_;
  attempt.second_check_ = second_check_;
  attempt.stop_ = stop_;
  return attempt.Silent();
}

Waiter Waiter::Checking(const std::function<void()>& check) const {
  Waiter waiter = *this;
  waiter.second_check_ = &check;
  return waiter;
}

Seconds Waiter::CheckIn(const Subject& subject) {
  if (stop_ != nullptr) stop_->ThrowIfRaised();
  const Seconds elapsed = Since(start_);
  if (elapsed >= next_check_) {
    next_check_ = elapsed + kCheckInterval;
    for (const std::function<void()>* check : {check_interrupt_, second_check_}) {
      if (check != nullptr && *check) (*check)();
    }
  }
  if (timeout_ && elapsed >= extension_ + *timeout_) {
    Fail<Timeout>("timed out after {:g} s waiting for {}", timeout_->count(), subject());
  }
  if (elapsed >= next_report_) {
    next_report_ = elapsed + kReportInterval;
    Log(LogLevel::kInfo, "waiting for {}", subject());
  }
  return timeout_ ? extension_ + *timeout_ - elapsed : Seconds::max();
}

bool Waiter::PollOnce(std::span<pollfd> descriptors, Seconds longest, const Subject& subject) {
  const Seconds time = std::min(longest, CheckIn(subject));
  if (stop_ == nullptr) return PollFor(descriptors, time);
  std::vector<pollfd> with_stop(descriptors.begin(), descriptors.end());
  with_stop.push_back({stop_->fd(), POLLIN, 0});
  const bool ready = PollFor(with_stop, time);
  stop_->ThrowIfRaised();
  std::copy_n(with_stop.begin(), descriptors.size(), descriptors.begin());
  return ready;
}

}  // namespace gradwell
