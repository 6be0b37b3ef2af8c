#pragma once

#include <functional>

#include "chain/shard_set.h"
#include "server/reactor_files.h"
#include "wire/usage.h"

namespace gradwell {

// Carries one reactor's rows to and from the spill file, if the server has one. Other threads read
// and write it. It is for the reactor's thread, and must outlive those jobs.
class ReactorSpill {
 public:
  // `on_news` runs after each of them. The loop may be constructed later.
  ReactorSpill(Loop* loop, MemoryPool& pool, Offload offload, const ChainOptions& options,
               std::function<void()> on_news);

  // Null if the server does not spill.
  Fetcher* fetcher() { return file_ != nullptr ? &fetcher_ : nullptr; }

  // Until this is true, the work that `want` names the rows of must wait for news.
  template <class Want>
  bool IsReady(ShardSet& shards, Fetch& fetch, Want want) {
    if (file_ == nullptr || !has_spilled_) return true;
    if (fetch.is_waiting() || MustWaitForRoom(shards)) return false;
    if (fetch.is_fulfilled()) return true;
    want();
    return !fetch.Start();
  }
  // For after anything that may have taken memory.
  void TrimIfGrown(ShardSet& shards) {
    if (file_ != nullptr && pool_->used_bytes() > trim_at_) Trim(shards);
  }
  void OnNews(ShardSet& shards);
  // Ends the server if its disk is stuck.
  void Tick(ShardSet& shards, Seconds elapsed);
  void AddUsage(wire::Usage& usage) const;

 private:
  void Run(std::function<void()> wait, std::function<void()> finish, bool is_read);
  bool MustWaitForRoom(ShardSet& shards);
  void Trim(ShardSet& shards);
  void StartFlush();

  Loop* loop_;
  MemoryPool* pool_;
  SpillFile* file_;
  const Offload offload_;
  const uint32_t threads_;
  const Seconds deadline_;
  const std::function<void()> on_news_;
  Fetcher fetcher_;
  std::vector<RowStore*> stores_;
  size_t trim_at_ = 0;
  bool has_spilled_ = false;
  bool is_flushing_ = false;
  bool was_held_up_ = false;  // The last trim, by the disk.
  uint64_t oldest_call_ = 0;
  Seconds stall_{0};
  wire::Usage::Requests reads_;
};

}  // namespace gradwell
