#include "master/leader_context.h"

namespace gradwell {

LeaderContext::LeaderContext(const LeaderStore& store, const DiskJobs& disk, MasterOptions options,
                             Settings settings)
    : store_(&store), disk_(&disk), options_(std::move(options)), settings_(std::move(settings)) {}

std::shared_ptr<const Roster> LeaderContext::roster() const {
  std::shared_ptr<const Roster> latest = membership().roster();
  return latest->settings && latest->revision >= store_->tenure() ? latest : nullptr;
}

void LeaderContext::NoteChange() {
  ++changes_;
  changed_.NotifyAll();
}

Task<> LeaderContext::AwaitChange(uint64_t& seen) {
  if (seen == changes_) {
    co_await changed_.Wait();
  }
  seen = changes_;
}

Task<> LeaderContext::OnStore(std::function<void(Waiter&)> calls) {
  std::exception_ptr failure;
  AsyncEvent done(loop_);
  waiters_.Post([&] {
    try {
      Waiter waiter(std::nullopt, stop_);
      calls(waiter);
    } catch (...) {
      failure = std::current_exception();
    }
    loop_.Post([&] { done.NotifyAll(); });
  });
  co_await done.Wait();
  if (failure) std::rethrow_exception(failure);
}

Task<> LeaderContext::Put(std::string key, std::string value) {
  co_await OnStore([&](Waiter& waiter) { store_->Put(key, value, waiter); });
}

Task<> LeaderContext::OnDisk(DiskJobs::Access access, std::function<void(FileSystem&)> job) {
  co_await OnStore([&](Waiter& /*waiter*/) {
    disk_->Run(access, DiskDeadline(Seconds(settings_.lease_seconds)), std::move(job),
               [this] { stop_.ThrowIfRaised(); });
  });
}

void LeaderContext::StopWaiting() {
  stop_.Raise();
  waiters_.Join();
}

}  // namespace gradwell
