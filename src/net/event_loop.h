// All that waits on an event loop. The simulator has its own version of event_loop.cc.
//
// It includes Asio, which is slow to compile: keep this out of other headers where you can.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "base/clock.h"

// GCC misreads the allocator of Asio's coroutine frames, wherever it inlines only half of that.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmismatched-new-delete"
#endif

namespace gradwell {

namespace asio = boost::asio;

class Loop : public asio::io_context {
 public:
  explicit Loop(int threads = 1) : io_context(threads) {}

  // Until it is stopped, or something on it throws.
  void Run();
  // Both are thread-safe.
  void Stop();
  void Post(std::function<void()> work);
};

// A coroutine on a loop that one thread runs.
//
// GCC 12 miscompiles two things in these: a co_await in the condition of an `if` or a `while`, and
// a lambda or a braced list in a co_await's operand that holds anything with a destructor. Give
// such a value a name first.
template <class T = void>
using Task = asio::awaitable<T, Loop::executor_type>;
constexpr asio::use_awaitable_t<Loop::executor_type> kAwait;

class Timer {
 public:
  Timer(Loop& loop, Clock::time_point expiry);
  ~Timer();

  // Until it expires, or is woken.
  Task<> Wait();
  void Wake();
  // The action runs on the loop, unless the timer has been destroyed by then.
  void OnExpiry(std::function<void()> action);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Lets a coroutine wait on a descriptor that something else owns and keeps open.
class Readiness {
 public:
  Readiness(Loop& loop, int fd);
  ~Readiness();

  Task<> Readable();
  Task<> Writable();
  // Lets the loop's other work go first.
  Task<> Yield();
  // Ends a wait early, as though the descriptor were ready.
  void Wake();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gradwell
