#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/log.h"
#include "base/worker.h"
#include "store/mirror.h"

namespace gradwell {

// Follows the keys under a prefix on a thread of its own, and keeps a view of them. Thread-safe.
template <class View>
class Followed {
 public:
  // `before` is null the first time.
  using Read = std::function<View(const Mirror& mirror, const View* before)>;

  // Waits for the first view.
  Followed(Store& store, const std::string& prefix, Read read, Waiter& waiter)
      : mirror_(store, prefix), read_(std::move(read)) {
    Update(waiter);
    worker_.emplace([this](const StopSignal& stop) { Follow(stop); });
  }

  // The view then stays as it is.
  void Stop() { worker_.reset(); }

  // While the store is down, the last that was seen.
  std::shared_ptr<const View> latest() const {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

  // Returns once `seen` is not the latest, or after `longest`.
  void WaitPast(const View& seen, Seconds longest) const {
    std::unique_lock lock(mutex_);
    changed_.WaitFor(lock, longest, [&] { return latest_.get() != &seen; });
  }

  // Until the result is destroyed, the listener gets each view, starting with the latest.
  // It must not block, or call this class. There is one listener at a time.
  std::shared_ptr<void> Listen(std::function<void(const View&)> listener) const {
    const std::lock_guard lock(mutex_);
    listener_ = std::move(listener);
    listener_(*latest_);
    return {nullptr, [this](void* /*nothing*/) {
              const std::lock_guard ending(mutex_);
              listener_ = nullptr;
            }};
  }

 private:
  void Update(Waiter& waiter) {
    mirror_.Update(waiter);
    auto view = std::make_shared<const View>(read_(mirror_, latest().get()));
    const std::lock_guard lock(mutex_);
    latest_ = std::move(view);
    changed_.NotifyAll();
    if (listener_) listener_(*latest_);
  }

  void Follow(const StopSignal& stop) {
    for (;;) {
      Waiter waiter = Waiter(std::nullopt, stop).Silent();
      try {
        Update(waiter);
      } catch (const DataLoss&) {
        return;  // The keys are gone for good, which whoever uses them reports.
      } catch (const std::exception& error) {
        Log(LogLevel::kWarning, "cannot follow the cluster: {}", error.what());
        waiter.Pause(Seconds(1), {});
      }
    }
  }

  Mirror mirror_;
  const Read read_;
  mutable std::mutex mutex_;
  mutable Condition changed_;
  mutable std::function<void(const View&)> listener_;
  std::shared_ptr<const View> latest_;
  std::optional<Worker> worker_;
};

}  // namespace gradwell
