#include "param/trimming.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "base/memory_reserve.h"
#include "base/wording.h"

namespace gradwell {
namespace {

constexpr size_t kFramesInVisit = 256;
constexpr size_t kMostVisits = 1024;

size_t Less(size_t from, size_t amount) { return from - std::min(from, amount); }

// Visits each store as often as its size calls for, so that all are swept at one pace, and the rows
// that go are the least used of them all.
void SweepAll(std::span<RowStore* const> stores, size_t excess, const SpillFile& file,
              const Fetcher* fetcher, uint64_t position) {
  std::vector<size_t> ends;
  for (const RowStore* store : stores)
    ends.push_back((ends.empty() ? 0 : ends.back()) + store->cached_rows());
  const size_t visits = std::min(kMostVisits, 4 * (stores.size() + ends.back() / kFramesInVisit));
  // The golden ratio's multiples lie as evenly as any can.
  constexpr uint64_t kStride = 0x9e3779b97f4a7c15;
  for (size_t visit = 0; visit < visits && excess > 0 && ends.back() > 0; ++visit) {
    position += kStride;
    const auto row = static_cast<size_t>(static_cast<double>(position >> 16) * 0x1p-48 *
                                         static_cast<double>(ends.back()));
    RowStore& store = *stores[std::ranges::upper_bound(ends, row) - ends.begin()];
    const size_t before = store.cached_bytes();
    store.Sweep(kFramesInVisit, fetcher);
    excess = Less(excess + store.cached_bytes(), before);
    if (file.is_behind()) return;
  }
}

}  // namespace

void Trim(std::span<RowStore* const> stores, MemoryPool& pool, Fetcher* fetcher, uint32_t threads) {
  SpillFile& file = *pool.spill_file();
  const SpillOptions& options = file.options();
  const uint64_t seed = Mix64(file.NextTurn());
  size_t cached = 0;
  size_t idle = 0;
  for (const RowStore* store : stores) {
    cached += store->cached_bytes();
    idle += store->idle_bytes();
  }
  const size_t share =
      fetcher == nullptr ? 0 : Less(options.target_bytes, pool.fixed_bytes()) / threads;
  const size_t excess =
      Less(std::min(Less(cached, share), Less(pool.used_bytes(), idle + options.target_bytes)),
           fetcher == nullptr ? 0 : fetcher->scanned_bytes());
  if (excess > 0 && fetcher != nullptr) fetcher->NoteSweep();
  if (excess > 0) SweepAll(stores, excess + options.slack_bytes, file, fetcher, seed);
  // Only the first few may compact.
  for (size_t i = 0; i < stores.size(); ++i)
    stores[(seed % stores.size() + i) % stores.size()]->Tidy(fetcher);
}

void TrimAndWait(std::span<RowStore* const> stores, MemoryPool& pool) {
  for (bool was_held_up = true; was_held_up; pool.spill_file()->Flush()) {
    const size_t before = pool.used_bytes();
    Trim(stores, pool);
    was_held_up = pool.spill_file()->is_behind() && pool.used_bytes() < before;
  }
  CheckDiskHasRoom(pool);
}

bool IsOverdrawn(const MemoryPool& pool) {
  return pool.used_bytes() > pool.limit_bytes() + pool.limit_bytes() / 16;
}

void CheckDiskHasRoom(MemoryPool& pool) {
  const SpillFile* const file = pool.spill_file();
  if (file == nullptr || !file->is_full()) return;
  const size_t limit = pool.limit_bytes();
  if (pool.used_bytes() + MemoryReserve::BytesOf(limit) <= limit + limit / 16) return;
  pool.CountRefusal();
  Fail<ResourceExhausted>(
      "the disk of --spill-dir is full, with {} of rows on it (free some of it, or add servers)",
      SizeText(static_cast<double>(file->used_bytes())));
}

}  // namespace gradwell
