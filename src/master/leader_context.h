#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/disk_jobs.h"
#include "base/worker.h"
#include "master/leader_store.h"
#include "master/options.h"
#include "net/serving.h"

namespace gradwell {

// What the parts of the active master share: the one loop that they all run on, and the ways from
// it to the store and the disk. Other threads do that waiting, and decide nothing.
class LeaderContext {
 public:
  // The store and the disk must outlive this.
  LeaderContext(const LeaderStore& store, const DiskJobs& disk, MasterOptions options,
                Settings settings);

  Loop& loop() { return loop_; }
  const LeaderStore& store() const { return *store_; }
  const Membership& membership() const { return store_->membership(); }
  const DiskJobs& disk() const { return *disk_; }
  const MasterOptions& options() const { return options_; }
  // As they were at the election. Only the counts of servers and replicas change later.
  const Settings& settings() const { return settings_; }

  // The latest roster, or null while that is from before this master's election.
  std::shared_ptr<const Roster> roster() const;

  // A change is anything that some part may have to act on, the passing of time included.
  void NoteChange();
  // Returns at once if there has been one since `seen`, which it updates.
  Task<> AwaitChange(uint64_t& seen);

  // Runs calls to the store. They may use the caller's variables, but nothing else on the loop.
  Task<> OnStore(std::function<void(Waiter&)> calls);
  // See LeaderStore::Commit().
  Task<> Put(std::string key, std::string value);

  // See DiskJobs::Run().
  Task<> OnDisk(DiskJobs::Access access, std::function<void(FileSystem&)> job);
  template <class Job, class Result = std::invoke_result_t<Job, FileSystem&>>
  Task<Result> FromDisk(DiskJobs::Access access, Job job) {
    const auto result = std::make_shared<std::optional<Result>>();
    const auto keep = [result, job](FileSystem& files) { result->emplace(job(files)); };
    co_await OnDisk(access, keep);
    co_return std::move(*result).value();
  }

  // Ends all calls to the store and waits for disks. It must come before any part is destroyed.
  void StopWaiting();

 private:
  const LeaderStore* store_;
  const DiskJobs* disk_;
  const MasterOptions options_;
  const Settings settings_;
  Loop loop_;
  uint64_t changes_ = 1;
  AsyncEvent changed_{loop_};
  StopSignal stop_;
  // One each for the placement, the queues and the checkpoints, so that none waits for another.
  ThreadPool waiters_{3};
};

}  // namespace gradwell
