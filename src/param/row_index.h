#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "base/memory_pool.h"
#include "base/mix.h"

namespace gradwell {

// Maps 64-bit ids to row numbers, exactly: it stores whole ids, and reserves none.
//
// This is extendible hashing. A directory leads to segments of 32 KiB, each an open-addressed table
// of cache-line buckets. A full segment splits in two, so growth never stops to rehash more than
// one segment, and never holds two copies of the index.
class RowIndex {
  static constexpr uint32_t kBucketSlots = 5;
  static constexpr uint32_t kBucketBits = 9;
  static constexpr uint32_t kSegmentBuckets = 1 << kBucketBits;

 public:
  static constexpr uint32_t kAbsent = std::numeric_limits<uint32_t>::max();
  // A segment splits at 85% full. Probes stay short, and the index takes 15 to 30 bytes a row.
  static constexpr size_t kMaxSegmentIds = kSegmentBuckets * kBucketSlots * 85 / 100;

  explicit RowIndex(MemoryPool& pool) : pool_(&pool) {}

  // Calls found(i, Find(ids[i])) for each i, in no set order, with many loads in flight at once.
  template <class Found>
  void FindAll(std::span<const uint64_t> ids, Found found) const;

  uint32_t Find(uint64_t id) const {
    if (directory_.empty()) return kAbsent;
    const uint64_t hash = Mix64(id);
    const Segment& segment = *SegmentOf(hash);
    for (uint64_t probe = hash; probe != hash + kSegmentBuckets; ++probe) {
      const Bucket& bucket = segment.buckets[probe % kSegmentBuckets];
      const uint32_t row = bucket.Find(id);
      if (row != kAbsent || bucket.passed == 0) return row;
    }
    return kAbsent;
  }

  // The id must be absent. If this throws ResourceExhausted, the index holds what it held before.
  void Insert(uint64_t id, uint32_t row);
  // The id must be present.
  void Erase(uint64_t id);

  // Segments keep their numbers, and a split moves ids only to a new last one. So a walk in order
  // meets every id that was there when it began, even while the index grows.
  size_t segment_count() const { return segments_.size(); }
  // Returns how many ids it wrote.
  size_t ListSegment(size_t segment, std::span<uint64_t, kMaxSegmentIds> out) const;
  // Calls visit(id, row).
  template <class Visit>
  void VisitSegment(size_t segment, Visit visit) const {
    for (const Bucket& bucket : segments_.at(segment).segment()->buckets) {
      for (size_t slot = 0; slot < bucket.size; ++slot)
        visit(bucket.ids[slot], bucket.rows_plus_one[slot] - 1);
    }
  }

  // Gives an empty index the segments that this many ids would split it into.
  void Reserve(size_t ids);
  size_t memory_bytes() const { return segments_.size() * sizeof(Segment); }

 private:
  struct alignas(64) Bucket {
    std::array<uint64_t, kBucketSlots> ids;
    std::array<uint32_t, kBucketSlots> rows_plus_one;
    uint16_t size;
    uint16_t passed;  // Ids that found this bucket full and lie in a later one.

    // Has no branch to mispredict. Free slots come last and are zero, so they say "absent" and
    // give way to a real id 0.
    uint32_t Find(uint64_t id) const {
      uint32_t found = 0;
#pragma GCC unroll 5
      for (uint32_t i = kBucketSlots; i > 0; --i) {
        const uint32_t candidate = rows_plus_one[i - 1];
        found =
            __builtin_expect_with_probability(ids[i - 1] == id, 1, 0.5) != 0 ? candidate : found;
      }
      return found - 1;
    }
  };

  struct Segment {
    std::array<Bucket, kSegmentBuckets> buckets;

    void Place(uint64_t id, uint32_t row);
  };

  struct SegmentInfo {
    MemoryPool::Slab memory;
    uint32_t depth = 0;  // Its ids agree in this many directory bits.
    uint32_t size = 0;

    Segment* segment() const { return reinterpret_cast<Segment*>(memory.get()); }
  };

  size_t EntryOf(uint64_t hash) const { return (hash >> kBucketBits) & (directory_.size() - 1); }
  Segment* SegmentOf(uint64_t hash) const { return directory_[EntryOf(hash)].segment; }
  SegmentInfo& InfoOf(uint64_t hash) { return segments_[directory_[EntryOf(hash)].number]; }
  void Split(uint64_t hash);

  struct Entry {
    Segment* segment;
    size_t number;
  };

  MemoryPool* pool_;
  std::vector<Entry> directory_;  // Its size is zero or a power of two.
  std::vector<SegmentInfo> segments_;
};

template <class Found>
void RowIndex::FindAll(std::span<const uint64_t> ids, Found found) const {
  if (directory_.empty()) {
    for (size_t i = 0; i < ids.size(); ++i) found(i, kAbsent);
    return;
  }
  constexpr size_t kAhead = 32;
  std::array<const Bucket*, kAhead> homes{};
  // Ids that overflowed their own bucket wait here while the next one loads.
  std::array<size_t, kAhead> deferred{};
  size_t deferred_count = 0;
  const auto finish_deferred = [&] {
    for (const size_t i : std::span(deferred).first(deferred_count)) found(i, Find(ids[i]));
    deferred_count = 0;
  };
  const Entry* const directory = directory_.data();
  const size_t mask = directory_.size() - 1;
  const auto load_home = [&](size_t i) {
    const uint64_t hash = Mix64(ids[i]);
    homes[i % kAhead] =
        &directory[(hash >> kBucketBits) & mask].segment->buckets[hash % kSegmentBuckets];
    __builtin_prefetch(homes[i % kAhead]);
  };
  for (size_t i = 0; i < std::min(kAhead, ids.size()); ++i) load_home(i);
  for (size_t i = 0; i < ids.size(); ++i) {
    const Bucket* home = homes[i % kAhead];
    if (i + kAhead < ids.size()) load_home(i + kAhead);
    if (const uint32_t row = home->Find(ids[i]); row != kAbsent || home->passed == 0) {
      found(i, row);
      continue;
    }
    if (deferred_count == deferred.size()) finish_deferred();
    __builtin_prefetch(home + 1);
    deferred[deferred_count++] = i;
  }
  finish_deferred();
}

}  // namespace gradwell
