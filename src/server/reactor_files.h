#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>

#include "chain/shard_set.h"
#include "net/serving.h"

namespace gradwell {

// Runs a job on some other thread, which may wait for a disk.
using Offload = std::function<void(std::function<void()>)>;

// Carries one reactor's shards to and from the files of checkpoints. The reactor only gathers each
// chunk; other threads checksum, write and read. It is for the reactor's thread, and must outlive
// those jobs.
class ReactorFiles {
 public:
  // Loads go by a way of their own: they wait for the shards before to be freed, and never for a
  // write that is stuck.
  ReactorFiles(Loop& loop, AsyncEvent& changed, ShardSet& shards, MemoryPool& pool, Offload write,
               Offload load)
      : loop_(&loop),
        changed_(&changed),
        shards_(&shards),
        pool_(&pool),
        write_(std::move(write)),
        load_(std::move(load)) {}

  // Starts on the commands that can be carried out now.
  void StartWrites();
  // For when the fetcher has news.
  void ResumeWrites();
  // Starts the loads that the placement calls for, and cancels those that it no longer does.
  void Follow(const Placement& placement);
  // Whether any load has read something since the last call.
  bool TakeLoadProgress() { return has_loaded_more_.exchange(false); }
  // Thread-safe. Ends every load soon.
  void Stop() { stopping_ = true; }

 private:
  struct Write;
  struct Load {
    Epoch founded;
    std::shared_ptr<std::atomic<bool>> cancelled = std::make_shared<std::atomic<bool>>(false);
  };
  class Origin;

  void ContinueWrite(const std::shared_ptr<Write>& write);
  void StartLoad(ShardId shard, const Load& load, const std::shared_ptr<Origin>& origin);
  // From any thread.
  void Report(std::function<void()> news);

  Loop* loop_;
  AsyncEvent* changed_;
  ShardSet* shards_;
  MemoryPool* pool_;
  const Offload write_;
  const Offload load_;
  std::vector<std::shared_ptr<Write>> fetching_;
  std::map<ShardId, Load> loads_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> has_loaded_more_ = false;
};

}  // namespace gradwell
