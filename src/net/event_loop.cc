#include "net/event_loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>

namespace gradwell {

void Loop::Run() {
  const auto keep_running = asio::make_work_guard(get_executor());
  run();
}

void Loop::Stop() { stop(); }

void Loop::Post(std::function<void()> work) { asio::post(get_executor(), std::move(work)); }

struct Timer::State : asio::steady_timer {
  using asio::steady_timer::steady_timer;
};

Timer::Timer(Loop& loop, Clock::time_point expiry)
    : state_(std::make_shared<State>(loop.get_executor(), expiry)) {}

Timer::~Timer() = default;

Task<> Timer::Wait() {
  boost::system::error_code woken;
  co_await state_->async_wait(asio::redirect_error(kAwait, woken));
}

void Timer::Wake() { state_->cancel(); }

void Timer::OnExpiry(std::function<void()> action) {
  state_->async_wait([timer = std::weak_ptr(state_),
                      action = std::move(action)](boost::system::error_code /*woken*/) {
    if (!timer.expired()) action();
  });
}

struct Readiness::State : asio::posix::basic_stream_descriptor<Loop::executor_type> {
  using basic_stream_descriptor::basic_stream_descriptor;
};

Readiness::Readiness(Loop& loop, int fd)
    : state_(std::make_unique<State>(loop.get_executor(), fd)) {}

Readiness::~Readiness() { state_->release(); }

// A failed wait needs no handling here: the read or write that follows it reports the cause.
Task<> Readiness::Readable() {
  boost::system::error_code ignored;
  co_await state_->async_wait(State::wait_read, asio::redirect_error(kAwait, ignored));
}

Task<> Readiness::Writable() {
  boost::system::error_code ignored;
  co_await state_->async_wait(State::wait_write, asio::redirect_error(kAwait, ignored));
}

Task<> Readiness::Yield() { co_await asio::post(state_->get_executor(), kAwait); }

void Readiness::Wake() { state_->cancel(); }

}  // namespace gradwell
