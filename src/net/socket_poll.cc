#include "net/socket_poll.h"

#include <sched.h>

#include "base/system.h"

namespace gradwell {

void SocketPoll::Reset(size_t count) {
  sockets_.assign(count, nullptr);
  events_.assign(count, 0);
  polled_.assign(count, {-1, 0, 0});
}

void SocketPoll::Watch(size_t index, Socket* socket, short events) {
  sockets_[index] = socket;
  events_[index] = events;
  polled_[index] = {socket != nullptr ? socket->fd() : -1,
                    RingsOf(index) != nullptr ? short{POLLIN} : events, 0};
}

bool SocketPoll::Check() {
  bool has_plain_sockets = false;
  for (size_t i = 0; i < sockets_.size(); ++i) {
    has_plain_sockets |= is_watched(i) && RingsOf(i) == nullptr;
    polled_[i].revents = 0;
  }
  const bool was_woken = has_plain_sockets && PollFor(polled_, {});
  return NoteRings() || was_woken;
}

bool SocketPoll::Wait(Waiter& waiter, const Waiter::Subject& subject) {
  bool has_rings = false;
  for (size_t i = 0; i < sockets_.size(); ++i) {
    has_rings |= RingsOf(i) != nullptr;
    polled_[i].revents = 0;
  }
  if (!has_rings) return waiter.PollBriefly(polled_, subject);
  waiter.CheckIn(subject);
  if (Spin()) return true;

  for (size_t i = 0; i < sockets_.size(); ++i) {
    if (SharedRings* rings = RingsOf(i)) rings->Await(events_[i]);
  }
  const bool is_ready = NoteRings();
  const bool was_woken = !is_ready && waiter.PollBriefly(polled_, subject);
  for (size_t i = 0; i < sockets_.size(); ++i) {
    if (SharedRings* rings = RingsOf(i)) rings->StopAwaiting(events_[i]);
  }
  return is_ready || NoteRings() || was_woken;
}

// The peer may need this very core.
bool SocketPoll::Spin() {
  for (const Clock::time_point start = Clock::now();; sched_yield()) {
    if (Check()) return true;
    if (Since(start) > kSpinTime) return false;
  }
}

// A shared socket that was woken counts as readable, since that is how its end is found.
bool SocketPoll::NoteRings() {
  bool any = false;
  for (size_t i = 0; i < sockets_.size(); ++i) {
    const SharedRings* rings = RingsOf(i);
    if (rings == nullptr) continue;
    const bool was_woken = polled_[i].revents != 0;
    if (was_woken) sockets_[i]->TakeWakeUps();
    polled_[i].revents = static_cast<short>(rings->Ready(events_[i]) | (was_woken ? POLLIN : 0));
    any |= polled_[i].revents != 0;
  }
  return any;
}

}  // namespace gradwell
