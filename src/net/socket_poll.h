#pragma once

#include <poll.h>

#include <vector>

#include "net/socket.h"
#include "net/waiter.h"

namespace gradwell {

// How long a side of shared memory keeps looking before it sleeps. That is about what it costs to
// be woken, so it never wastes more than it could save.
constexpr Seconds kSpinTime{50e-6};

// poll() for sockets of which some may be in shared memory.
class SocketPoll {
 public:
  // None is watched, or ready.
  void Reset(size_t count);
  // A null socket is not watched. The socket must last until the next Wait() has returned.
  void Watch(size_t index, Socket* socket, short events);
  bool is_watched(size_t index) const { return sockets_[index] != nullptr; }
  // As pollfd's revents.
  short ready(size_t index) const { return polled_[index].revents; }
  void AssumeReady(size_t index, short events) { polled_[index].revents = events; }

  // Returns at once, whether any is ready.
  bool Check();
  // Returns false after Waiter::kCheckInterval with nothing ready.
  bool Wait(Waiter& waiter, const Waiter::Subject& subject);

 private:
  SharedRings* RingsOf(size_t index) const {
    return is_watched(index) ? sockets_[index]->rings() : nullptr;
  }
  bool Spin();
  bool NoteRings();

  std::vector<Socket*> sockets_;
  std::vector<short> events_;
  std::vector<pollfd> polled_;
};

}  // namespace gradwell
