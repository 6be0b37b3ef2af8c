#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "base/memory_pool.h"
#include "base/mix.h"
#include "base/prefetch.h"

namespace gradwell {

// Maps 64-bit ids to row numbers, exactly: it stores whole ids, and reserves none.
//
// This is extendible hashing. A directory leads to segments of 32 KiB, each an open-addressed table
// of cache-line buckets. A full segment splits in two, so growth never stops to rehash more than
// one segment, and never holds two copies of the index. The first segment starts with two buckets,
// since every shard has an index for every table, however small.
class RowIndex {
  static constexpr uint32_t kBucketSlots = 5;
  static constexpr uint32_t kBucketBits = 9;
  static constexpr uint32_t kSegmentBuckets = 1 << kBucketBits;

 public:
  static constexpr uint32_t kAbsent = std::numeric_limits<uint32_t>::max();
  // A segment splits at 85% full. Probes stay short, and the index takes 15 to 30 bytes a row.
  static constexpr size_t kMaxSegmentIds = kSegmentBuckets * kBucketSlots * 85 / 100;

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

  explicit RowIndex(MemoryPool& pool) : pool_(&pool) {}

  uint32_t Find(uint64_t id) const {
    if (directory_.empty()) return kAbsent;
    const uint64_t hash = Mix64(id);
    const Bucket* const buckets = directory_[EntryOf(hash)].buckets;
    for (uint64_t probe = hash; probe != hash + bucket_count_; ++probe) {
      const Bucket& bucket = buckets[probe & (bucket_count_ - 1)];
      const uint32_t row = bucket.Find(id);
      if (row != kAbsent || bucket.passed == 0) return row;
    }
    return kAbsent;
  }

  // The buckets in which searches for the ids start, for a caller that loads many ahead of their
  // use. It reads no bucket.
  void FindHomes(std::span<const uint64_t> ids, const Bucket** homes) const {
    static constexpr Bucket kEmpty{};
    for (const uint64_t id : ids) {
      const uint64_t hash = Mix64(id);
      *homes++ = directory_.empty()
                     ? &kEmpty
                     : &directory_[EntryOf(hash)].buckets[hash & (bucket_count_ - 1)];
    }
  }
  void PrefetchDirectory() const { Prefetch(directory_.data()); }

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
    for (const Bucket& bucket : BucketsOf(segments_.at(segment))) {
      for (size_t slot = 0; slot < bucket.size; ++slot)
        visit(bucket.ids[slot], bucket.rows_plus_one[slot] - 1);
    }
  }

  // Gives an empty index most of the segments that this many ids would split it into.
  void Reserve(size_t ids);
  size_t memory_bytes() const { return segments_.size() * bucket_count_ * sizeof(Bucket); }

 private:
  struct Segment {
    MemoryPool::Slab memory;
    uint32_t depth = 0;  // Its ids agree in this many directory bits.
    uint32_t size = 0;
  };
  struct Entry {
    Bucket* buckets;
    size_t segment;
  };

  static constexpr size_t MostIdsIn(size_t buckets) { return buckets * kBucketSlots * 85 / 100; }

  size_t EntryOf(uint64_t hash) const { return (hash >> kBucketBits) & (directory_.size() - 1); }
  Segment& SegmentOf(uint64_t hash) { return segments_[directory_[EntryOf(hash)].segment]; }
  std::span<Bucket> BucketsOf(const Segment& segment) const {
    return {reinterpret_cast<Bucket*>(segment.memory.get()), bucket_count_};
  }
  void Place(uint64_t id, uint32_t row);
  void PlaceAll(std::span<const Bucket> buckets);
  void GrowFirstSegment();
  void Split(uint64_t hash);

  std::vector<Entry> directory_;  // Its size is zero or a power of two.
  uint32_t bucket_count_ = 0;  // Of each segment. Only an index with one has fewer than the most.
  MemoryPool* pool_;
  std::vector<Segment> segments_;
};

}  // namespace gradwell
