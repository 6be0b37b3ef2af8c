#include "net/serving.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/log.h"

namespace gradwell {

void Spawn(Loop& loop, const std::string& peer, Task<> task) {
  asio::co_spawn(loop, std::move(task), [peer](const std::exception_ptr& failure) {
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
  asio::steady_timer pause(loop);
  for (;;) {
    co_await readiness.Readable();
    try {
      while (std::optional<Socket> socket = listener.Accept()) take(std::move(*socket));
      continue;
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "{}", error.what());
    }
    // The listener stays readable, so without a pause this would spin until a connection closes.
    pause.expires_after(std::chrono::seconds(1));
    co_await pause.async_wait(kAwait);
  }
}

void Sleepers::Add(std::weak_ptr<Readiness> sleeper) {
  sleepers_.remove_if([](const std::weak_ptr<Readiness>& each) { return each.expired(); });
  sleepers_.push_back(std::move(sleeper));
}

void Sleepers::WakeAll() {
  for (const std::weak_ptr<Readiness>& each : sleepers_) {
    if (const std::shared_ptr<Readiness> sleeper = each.lock()) sleeper->Wake();
  }
}

}  // namespace gradwell
