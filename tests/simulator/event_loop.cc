// In place of net/event_loop.cc. Asio still runs the coroutines, but never waits.
#include "net/event_loop.h"

#include <poll.h>

#include <deque>

#include <boost/asio/post.hpp>

#include "simulator/kernel.h"

namespace gradwell {
namespace {

using sim::Kernel;
using Coroutine =
    asio::async_result<asio::use_awaitable_t<Loop::executor_type>, void()>::handler_type;

// What each loop has besides Asio's queue.
struct LoopState : asio::execution_context::service {
  using key_type = LoopState;  // NOLINT(readability-identifier-naming)
  explicit LoopState(asio::execution_context& loop) : service(loop) {}

  void shutdown() override {
    posted.clear();
    for (std::vector<Coroutine>* each : suspended) each->clear();
  }

  bool is_stopped = false;
  std::deque<std::function<void()>> posted;  // These may wait, so Asio does not run them.
  sim::WaitList threads;
  std::list<std::vector<Coroutine>*> suspended;
};

LoopState& StateOf(asio::execution_context& loop) { return asio::use_service<LoopState>(loop); }

// The coroutines that wait for one thing.
class Suspended : public sim::Sleeper {
 public:
  explicit Suspended(Loop& loop)
      : loop_(&loop),
        state_(&StateOf(loop)),
        entry_(state_->suspended.insert(state_->suspended.end(), &coroutines_)) {}
  Suspended(const Suspended&) = delete;
  Suspended& operator=(const Suspended&) = delete;
  ~Suspended() override {  // NOLINT(bugprone-exception-escape)
    Suspended::Wake();
    state_->suspended.erase(entry_);
  }

  Task<> Wait(bool is_over = false) {
    const auto keep = [this, is_over](Coroutine coroutine) {
      is_over ? Post(std::move(coroutine)) : coroutines_.push_back(std::move(coroutine));
    };
    return asio::async_initiate<decltype(kAwait), void()>(keep, kAwait);
  }

  void Wake() override {
    for (Coroutine& coroutine : coroutines_) Post(std::move(coroutine));
    coroutines_.clear();
  }

  template <class Handler>
  void Post(Handler handler) {
    asio::post(loop_->get_executor(), std::move(handler));
    state_->threads.WakeAll();
  }

 private:
  Loop* loop_;
  LoopState* state_;
  std::vector<Coroutine> coroutines_;
  std::list<std::vector<Coroutine>*>::iterator entry_;
};

}  // namespace

void Loop::Run() {
  for (LoopState& state = StateOf(*this); !state.is_stopped;) {
    restart();
    Kernel::Get().set_in_coroutine(true);
    poll();
    Kernel::Get().set_in_coroutine(false);
    if (state.posted.empty()) {
      state.threads.Add(Kernel::Get().thread());
      Kernel::Get().Wait();
      continue;
    }
    const std::function<void()> work = std::move(state.posted.front());
    state.posted.pop_front();
    work();
  }
}

void Loop::Stop() {
  StateOf(*this).is_stopped = true;
  StateOf(*this).threads.WakeAll();
}

void Loop::Post(std::function<void()> work) {
  StateOf(*this).posted.push_back(std::move(work));
  StateOf(*this).threads.WakeAll();
}

struct Timer::State : Suspended {
  using Suspended::Suspended;

  Clock::time_point expiry;
  std::function<void()> action;
};

Timer::Timer(Loop& loop, Clock::time_point expiry) : state_(std::make_shared<State>(loop)) {
  state_->expiry = expiry;
  if (expiry == Clock::time_point::max()) return;
  Kernel::Get().Later(expiry - Clock::now(), [timer = std::weak_ptr(state_)] {
    const std::shared_ptr<State> state = timer.lock();
    if (!state) return;
    state->Wake();
    if (!state->action) return;
    state->Post([timer] {
      if (const std::shared_ptr<State> still = timer.lock()) still->action();
    });
  });
}

Timer::~Timer() = default;
Task<> Timer::Wait() { return state_->Wait(Clock::now() >= state_->expiry); }
void Timer::Wake() { state_->Wake(); }
void Timer::OnExpiry(std::function<void()> action) { state_->action = std::move(action); }

struct Readiness::State {
  Task<> Await(short event) const {
    file->waiting.Add(coroutines);
    return coroutines->Wait((file->Ready() & event) != 0);
  }

  std::shared_ptr<sim::File> file;
  std::shared_ptr<Suspended> coroutines;
};

Readiness::Readiness(Loop& loop, int fd)
    : state_(new State{Kernel::Get().FileOf(fd), std::make_shared<Suspended>(loop)}) {}

Readiness::~Readiness() = default;
Task<> Readiness::Readable() { return state_->Await(POLLIN); }
Task<> Readiness::Writable() { return state_->Await(POLLOUT); }
Task<> Readiness::Yield() { return state_->coroutines->Wait(true); }
void Readiness::Wake() { state_->coroutines->Wake(); }

}  // namespace gradwell
