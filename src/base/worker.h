#pragma once

#include <atomic>
#include <functional>

#include "base/system.h"

namespace gradwell {

// Ends a thread's waits at once, by making them throw Stopped.
class StopSignal {
 public:
  struct Stopped {};

  void Raise() {
    raised_ = true;
    RaiseFlag(flag_);
  }
  void ThrowIfRaised() const {
    if (raised_) throw Stopped();
  }
  // Readable once it is raised.
  int fd() const { return flag_.get(); }

 private:
  Descriptor flag_ = NewFlagDescriptor();
  std::atomic<bool> raised_ = false;
};

// A thread that runs until its owner is destroyed. `work` may throw nothing but Stopped.
class Worker {
 public:
  explicit Worker(std::function<void(const StopSignal&)> work)
      : thread_([this, work = std::move(work)] {
          try {
            work(stop_);
          } catch (const StopSignal::Stopped&) {
            return;
          }
        }) {}
  ~Worker() { stop_.Raise(); }

 private:
  StopSignal stop_;
  Thread thread_;
};

}  // namespace gradwell
