#include "base/interrupt.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace gradwell {
namespace {

std::atomic<int> caught_signal = 0;
sem_t arrival;

void OnSignal(int signal) {
  caught_signal = signal;
  sem_post(&arrival);
}

}  // namespace

void CatchInterrupts() {
  sem_init(&arrival, 0, 0);
  struct sigaction action {};
  action.sa_handler = OnSignal;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(signal, nullptr, &inherited);
    // As under nohup. A shell has its background jobs ignore SIGINT, which is no such wish.
    const bool is_ignored = signal != SIGINT && inherited.sa_handler == SIG_IGN;
    if (!is_ignored) sigaction(signal, &action, nullptr);
  }
  // A write past `ulimit -f` then fails like any other. Children would inherit SIG_IGN.
  action.sa_handler = [](int /*signal*/) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGXFSZ, &action, nullptr);
}

void ThrowIfInterrupted() {
  if (const int signal = caught_signal; signal != 0) throw Interrupted(signal);
}

bool TakeInterrupt() { return caught_signal.exchange(0) != 0; }

void WaitForInterrupt() {
  for (;;) {
    ThrowIfInterrupted();
    sem_wait(&arrival);
  }
}

}  // namespace gradwell
