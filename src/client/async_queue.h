#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

namespace gradwell {

// Runs calls in order on one thread, which starts with the first of them.
class AsyncQueue {
 public:
  static constexpr size_t kMaxUnfinished = 64;

  // Every call must have finished.
  ~AsyncQueue() { Close(); }
  // Waits for the calls. Later ones run on their caller's thread.
  void Close();

  // Waits while the queue is full.
  std::future<void> Submit(std::packaged_task<void()> call);

 private:
  void Work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void()>> calls_;  // The first is running.
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace gradwell
