#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "base/descriptor.h"

namespace gradwell {

// Ends a thread's waits at once, by making them throw Stopped.
class StopSignal {
 public:
  struct Stopped {};

  StopSignal();

  void Raise();
  void ThrowIfRaised() const;
  // Readable once it is raised.
  int fd() const { return event_.get(); }

 private:
  Descriptor event_;
  std::atomic<bool> raised_ = false;
};

// A thread that runs until its owner is destroyed. `work` may throw nothing but Stopped.
class Worker {
 public:
  explicit Worker(std::function<void(const StopSignal&)> work);
  ~Worker() { stop_.Raise(); }

 private:
  StopSignal stop_;
  std::jthread thread_;
};

}  // namespace gradwell
