#include "client/async_queue.h"

namespace gradwell {

void AsyncQueue::Close() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  std::thread thread = std::move(thread_);
  lock.unlock();
  changed_.notify_all();
  if (thread.joinable()) thread.join();
}

std::future<void> AsyncQueue::Submit(std::packaged_task<void()> call) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return calls_.size() < kMaxUnfinished; });
  if (stopping_) {
    lock.unlock();
    call();
    return call.get_future();
  }
  if (!thread_.joinable()) thread_ = std::thread([this] { Work(); });
  std::future<void> result = calls_.emplace_back(std::move(call)).get_future();
  changed_.notify_all();
  return result;
}

void AsyncQueue::Work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || !calls_.empty(); });
    if (calls_.empty()) return;
    std::packaged_task<void()>& call = calls_.front();
    lock.unlock();
    call();
    lock.lock();
    calls_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace gradwell
