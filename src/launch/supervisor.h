#pragma once

#include <sys/types.h>

#include <functional>
#include <list>
#include <optional>

#include "launch/child.h"

namespace gradwell {

// Runs programs, and starts them again when told to. None outlives it. For one thread.
class Supervisor {
 public:
  // Returns how long to wait before starting the program again, or nothing to let it be. It may
  // throw.
  using OnExit = std::function<std::optional<Seconds>(const Exit&)>;

  Supervisor() = default;
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // With no `on_exit`, a failure makes Poll() throw an Error that names the program.
  pid_t Start(Program program, OnExit on_exit = {});
  // Leaves the start to Poll(), which like any restart tries again if the system has no room for
  // it.
  void StartSoon(Program program, OnExit on_exit);

  // Waits up to `longest` for output or an exit, and handles it. Throws Interrupted after Ctrl-C.
  void Poll(Seconds longest);

  // Whether any program that is not a daemon is running, or is about to again.
  bool busy() const;
  // One for each program whose name starts so: its process, or 0 if that is about to start again.
  std::vector<pid_t> PidsOf(std::string_view name) const;

  // Sends SIGTERM to the program of just that name, once, and has Poll() kill it after `grace`. It
  // is not started again. Returns whether it is still there.
  bool Terminate(std::string_view name, Seconds grace);

  // Sends SIGTERM to the daemons or to the others, and kills those that are left after `grace`.
  enum class Kind { kDaemons, kOthers };
  void Stop(Kind kind, Seconds grace);

 private:
  struct Slot {
    Program program;
    OnExit on_exit;
    std::optional<Child> child;
    Clock::time_point restart_at;  // While it has no child.
    std::optional<Clock::time_point> kill_at;
  };

  static void Wait(std::list<Slot>& slots, Seconds longest);
  static void StartIfDue(Slot& slot);

  std::list<Slot> slots_;
};

}  // namespace gradwell
