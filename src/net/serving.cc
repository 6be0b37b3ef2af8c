#include "net/serving.h"

#include <algorithm>

#include <boost/asio/co_spawn.hpp>

#include "base/log.h"

namespace gradwell {

void Spawn(Loop& loop, const std::string& peer, Task<> task) {
  asio::co_spawn(loop.get_executor(), std::move(task), [peer](const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const Disconnected& error) {
      Log(LogLevel::kDebug, "{} left: {}", peer, error.what());
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "closed the connection from {}: {}", peer, error.what());
    }
  });
}

Task<> AcceptAll(Loop& loop, Listener& listener, std::function<void(Socket)> take) {
  Readiness readiness(loop, listener.fd());

  for (;;) {
    co_await readiness.Readable();
    try {
      while (std::optional<Socket> socket = listener.Accept()) take(std::move(*socket));
      continue;
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "{}", error.what());
    }
    // The listener stays readable, so without a pause this would spin until a connection closes.
    co_await Sleep(loop, Seconds(1));
  }
}

Task<> Sleep(Loop& loop, Seconds time) {
  Timer timer(loop, After(Clock::now(), time));
  co_await timer.Wait();
}

LoopThreads::LoopThreads(Loop& loop, size_t count) : loop_(&loop) {
  try {
    while (threads_.size() < count) threads_.emplace_back([&loop] { loop.Run(); });
  } catch (...) {
    loop.Stop();
    throw;
  }
}

void Sleepers::Add(std::weak_ptr<Readiness> sleeper) {
  sleepers_.remove_if([](const std::weak_ptr<Readiness>& each) { return each.expired(); });
  sleepers_.push_back(std::move(sleeper));
}

bool Sleepers::empty() const {
  return std::ranges::all_of(sleepers_, &std::weak_ptr<Readiness>::expired);
}

void Sleepers::WakeAll() {
  for (const std::weak_ptr<Readiness>& each : sleepers_) {
    if (const std::shared_ptr<Readiness> sleeper = each.lock()) sleeper->Wake();
  }
}

}  // namespace gradwell
