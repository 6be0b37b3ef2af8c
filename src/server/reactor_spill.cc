#include "server/reactor_spill.h"

#include <fmt/format.h>

#include "param/trimming.h"

namespace gradwell {

ReactorSpill::ReactorSpill(Loop* loop, MemoryPool& pool, Offload offload,
                           const ChainOptions& options, std::function<void()> on_news)
    : loop_(loop),
      pool_(&pool),
      file_(pool.spill_file()),
      offload_(std::move(offload)),
      threads_(options.reactors),
      deadline_(options.disk_deadline),
      on_news_(std::move(on_news)),
      fetcher_([this](std::function<void()> wait, std::function<void()> finish) {
        Run(std::move(wait), std::move(finish), /*is_read=*/true);
      }) {
  reads_.mutable_counts()->Resize(wire::kLatencyBounds.size() + 1, 0);
}

void ReactorSpill::Run(std::function<void()> wait, std::function<void()> finish, bool is_read) {
  auto end = [this, finish = std::move(finish), is_read, start = Clock::now()] {
    if (const Seconds took = Since(start); is_read) {
      ++*reads_.mutable_counts()->Mutable(static_cast<int>(wire::LatencyBucketOf(took)));
      reads_.set_seconds(reads_.seconds() + took.count());
    }
    finish();
    on_news_();
  };
  offload_([this, wait = std::move(wait), end = std::move(end)] {
    wait();
    loop_->Post(end);
  });
}

// Rows that are written take memory first, so a disk that cannot keep up must slow the writers.
bool ReactorSpill::MustWaitForRoom(ShardSet& shards) {
  if (!IsOverdrawn(*pool_)) return false;
  Trim(shards);
  return IsOverdrawn(*pool_) && file_->is_behind();
}

void ReactorSpill::Trim(ShardSet& shards) {
  const SpillOptions& options = file_->options();
  has_spilled_ |= pool_->used_bytes() > options.target_bytes || file_->file_bytes() > 0;
  if (has_spilled_) {
    stores_.clear();
    for (Replica* replica : shards.held()) replica->shard()->ListSpillable(stores_);
    gradwell::Trim(stores_, *pool_, &fetcher_, threads_);
    was_held_up_ = file_->is_behind();
    StartFlush();
  }
  trim_at_ = std::max(options.target_bytes, pool_->used_bytes() + options.slack_bytes);
}

void ReactorSpill::StartFlush() {
  if (is_flushing_ || !file_->needs_flush()) return;
  is_flushing_ = true;
  Run([file = file_] { file->Flush(); }, [this] { is_flushing_ = false; }, /*is_read=*/false);
}

void ReactorSpill::OnNews(ShardSet& shards) {
  was_held_up_ && !file_->is_behind() ? Trim(shards) : StartFlush();
}

void ReactorSpill::Tick(ShardSet& shards, Seconds elapsed) {
  if (file_ == nullptr) return;
  Trim(shards);
  const uint64_t call = file_->oldest_call();
  stall_ = call != 0 && std::exchange(oldest_call_, call) == call ? stall_ + elapsed : Seconds(0);
  if (stall_ > deadline_)
    file_->Fail(fmt::format("it has not answered for {:g} s", deadline_.count()));
}

void ReactorSpill::AddUsage(wire::Usage& usage) const {
  if (file_ == nullptr) return;
  wire::Usage::Spill& spill = *usage.mutable_spill();
  *spill.mutable_reads() = reads_;
  spill.set_hits(fetcher_.hits());
  spill.set_misses(fetcher_.misses());
  spill.set_cache_bytes(pool_->used_bytes() - std::min(pool_->used_bytes(), pool_->fixed_bytes()));
  spill.set_disk_bytes(file_->used_bytes());
  spill.set_file_bytes(file_->file_bytes());
  spill.set_is_full(file_->is_full());
}

}  // namespace gradwell
