// The simulated operating system: a clock, and processes whose threads take turns on one real one.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/random.h"

namespace gradwell::sim {

// A machine, which runs one process at a time.
using Host = uint32_t;

// A thread, or a coroutine. It may be woken for no reason.
class Sleeper {
 public:
  virtual ~Sleeper() = default;
  virtual void Wake() = 0;
};

class WaitList {
 public:
  void Add(const std::shared_ptr<Sleeper>& sleeper);
  void Remove(const std::shared_ptr<Sleeper>& sleeper);
  void WakeAll();

 private:
  std::vector<std::weak_ptr<Sleeper>> sleepers_;
};

// What a descriptor stands for. By itself, it is a flag that can be raised.
struct File {
  virtual ~File() = default;
  // As POLLIN and POLLOUT.
  virtual short Ready() const;
  // It is closed, or its process is killed.
  virtual void Shutdown() {}
  void Raise();

  bool is_raised = false;
  WaitList waiting;
};

// A killed process can no longer reach the network, the store or the disk. Its threads then end as
// they would at an interrupt, which nobody else can see.
struct Process {
  enum class State { kRunning, kTerminating, kKilled };

  bool is_killed() const { return state == State::kKilled; }

  Host host;
  pid_t pid;
  State state = State::kRunning;
  int pauses = 0;
  WaitList resumed;
  std::vector<std::weak_ptr<File>> files;
};

class Fiber;

// There is one at a time.
class Kernel {
 public:
  explicit Kernel(Random& random);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();
  static Kernel& Get();

  Clock::time_point now() const { return now_; }
  Random& random() const { return *random_; }
  Seconds Between(Seconds least, Seconds most) const;
  // The action runs between the threads' turns, so it must not wait.
  void Later(Seconds delay, std::function<void()> action);
  void RunFor(Seconds time);

  Process& NewProcess(Host host);
  static void Kill(Process& process);
  // Kills every process, and waits until their threads have ended.
  void KillAll();
  // The result is raised when the thread has ended.
  std::shared_ptr<File> StartThread(Process& process, std::function<void()> work);

  // The rest is for the threads.
  Process* process() const;  // Null between their turns.
  std::shared_ptr<Sleeper> thread() const;
  // Until the calling thread is woken, or the deadline.
  void Wait(Clock::time_point deadline = Clock::time_point::max());
  void Sleep(Seconds time);
  // While Asio runs a coroutine, the thread must not wait: Asio knows only of the one real thread.
  bool is_in_coroutine() const { return is_in_coroutine_; }
  void set_in_coroutine(bool is_in) { is_in_coroutine_ = is_in; }

  Descriptor Open(std::shared_ptr<File> file);
  const std::shared_ptr<File>& FileOf(int fd) const;
  void Close(int fd);

 private:
  friend class Fiber;

  struct Event {
    Clock::time_point time;
    std::function<void()> action;

    bool operator<(const Event& other) const { return time > other.time; }
  };

  Random* random_;
  Clock::time_point now_{std::chrono::hours(1)};
  std::vector<Event> events_;  // A heap.
  std::list<Process> processes_;
  std::list<std::shared_ptr<Fiber>> fibers_;
  size_t live_fibers_ = 0;
  bool is_in_coroutine_ = false;
  std::shared_ptr<Fiber> running_;
  std::vector<std::shared_ptr<File>> files_;
};

}  // namespace gradwell::sim
