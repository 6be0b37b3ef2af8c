#include "base/system.h"

#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <thread>

#include "base/check.h"
#include "base/fail.h"
#include "base/log_format.h"
#include "base/random.h"
#include "base/standard_streams.h"

namespace gradwell {
namespace {

Seconds TimeOn(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Clock::time_point Clock::now() noexcept { return steady_clock::now(); }

std::chrono::system_clock::duration TimeSince1970() {
  return std::chrono::system_clock::now().time_since_epoch();
}

uint64_t UniqueNumber() {
  uint64_t number = 0;
  GRADWELL_CHECK(getrandom(&number, sizeof number, 0) == sizeof number);
  return number;
}

pid_t ProcessId() { return getpid(); }
Seconds ProcessTime() { return TimeOn(CLOCK_PROCESS_CPUTIME_ID); }
Seconds ThreadTime() { return TimeOn(CLOCK_THREAD_CPUTIME_ID); }

void WriteLog(LogLevel level, std::string_view message) {
  WriteTo(StandardStream::kError, LogLine(level, message));
}

void Descriptor::Close(int fd) { close(fd); }

bool PollFor(std::span<pollfd> descriptors, Seconds longest) {
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(longest);
  const int ready = poll(descriptors.data(), descriptors.size(), static_cast<int>(wait.count()));
  if (ready < 0 && errno != EINTR) FailWithErrno(errno, "cannot wait on sockets");
  return ready > 0;
}

Descriptor NewFlagDescriptor() {
  Descriptor flag(eventfd(0, EFD_CLOEXEC));
  if (!flag) FailWithErrno(errno, "cannot make an event descriptor");
  return flag;
}

void RaiseFlag(const Descriptor& flag) { eventfd_write(flag.get(), 1); }

struct Thread::State {
  std::jthread thread;
};

Thread::Thread(std::function<void()> work)
    : state_(std::make_unique<State>(State{std::jthread(std::move(work))})) {}

Thread::~Thread() = default;

void Thread::StartDetached(std::function<void()> work) { std::thread(std::move(work)).detach(); }

bool Condition::WaitFor(std::unique_lock<std::mutex>& lock, Seconds longest,
                        const std::function<bool()>& predicate) {
  return variable_.wait_for(lock, longest, predicate);
}

void Condition::NotifyAll() noexcept { variable_.notify_all(); }

}  // namespace gradwell
