#include "param/row_index.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/check.h"
#include "base/fail.h"

namespace gradwell {

namespace {

constexpr uint32_t kFirstBuckets = 2;
// The pool keeps what is outgrown for the next request of its size, so few sizes waste little.
constexpr uint32_t kGrowth = 4;

}  // namespace

void RowIndex::Place(uint64_t id, uint32_t row) {
  const uint64_t hash = Mix64(id);
  Segment& segment = SegmentOf(hash);
  ++segment.size;
  for (uint64_t probe = hash;; ++probe) {
    Bucket& bucket = BucketsOf(segment)[probe & (bucket_count_ - 1)];
    if (bucket.size < kBucketSlots) {
      bucket.ids[bucket.size] = id;
      bucket.rows_plus_one[bucket.size++] = row + 1;
      return;
    }
    ++bucket.passed;
  }
}

void RowIndex::PlaceAll(std::span<const Bucket> buckets) {
  for (const Bucket& bucket : buckets) {
    for (size_t slot = 0; slot < bucket.size; ++slot)
      Place(bucket.ids[slot], bucket.rows_plus_one[slot] - 1);
  }
}

void RowIndex::Reserve(size_t ids) {
  if (!directory_.empty() || ids == 0) return;
  uint32_t buckets = kFirstBuckets;
  while (buckets < kSegmentBuckets && MostIdsIn(buckets) < ids) buckets *= kGrowth;
  // More could take memory that the same ids, put in one by one, would not.
  const size_t count = std::bit_floor(DivideUp(ids, kMaxSegmentIds));
  std::vector<Segment> segments;
  std::vector<Entry> directory;
  for (size_t i = 0; i < count; ++i) {
    segments.push_back({pool_->Allocate(buckets * sizeof(Bucket)),
                        static_cast<uint32_t>(std::countr_zero(count))});
    directory.push_back({reinterpret_cast<Bucket*>(segments.back().memory.get()), i});
  }
  segments_ = std::move(segments);
  directory_ = std::move(directory);
  bucket_count_ = buckets;
}

void RowIndex::Insert(uint64_t id, uint32_t row) {
  if (directory_.empty()) Reserve(1);
  const uint64_t hash = Mix64(id);
  while (SegmentOf(hash).size == MostIdsIn(bucket_count_))
    bucket_count_ < kSegmentBuckets ? GrowFirstSegment() : Split(hash);
  Place(id, row);
}

void RowIndex::GrowFirstSegment() {
  Segment larger = {pool_->Allocate(size_t{kGrowth} * bucket_count_ * sizeof(Bucket))};
  const Segment smaller = std::exchange(segments_[0], std::move(larger));
  const std::span<const Bucket> contents = BucketsOf(smaller);
  bucket_count_ *= kGrowth;
  directory_[0].buckets = BucketsOf(segments_[0]).data();
  PlaceAll(contents);
}

void RowIndex::Erase(uint64_t id) {
  GRADWELL_CHECK(Find(id) != kAbsent);
  const uint64_t hash = Mix64(id);
  --SegmentOf(hash).size;
  for (uint64_t probe = hash;; ++probe) {
    Bucket& bucket = BucketsOf(SegmentOf(hash))[probe & (bucket_count_ - 1)];
    if (bucket.Find(id) != kAbsent) {
      const auto slot = static_cast<size_t>(std::find(bucket.ids.begin(), bucket.ids.end(), id) -
                                            bucket.ids.begin());
      --bucket.size;
      bucket.ids[slot] = bucket.ids[bucket.size];
      bucket.rows_plus_one[slot] = bucket.rows_plus_one[bucket.size];
      bucket.ids[bucket.size] = 0;
      bucket.rows_plus_one[bucket.size] = 0;
      return;
    }
    --bucket.passed;
  }
}

void RowIndex::Split(uint64_t hash) {
  const size_t old_number = directory_[EntryOf(hash)].segment;
  const uint32_t depth = segments_[old_number].depth;
  const size_t bit = size_t{1} << depth;

  // Everything that can fail comes first.
  if (bit == directory_.size()) {
    // Evenly spread ids need about two entries a segment. Only ids chosen to collide come near
    // this.
    constexpr size_t kMaxEntriesPerSegment = 1024;
    if (bit > segments_.size() * kMaxEntriesPerSegment) {
      Fail<ResourceExhausted>("thousands of the table's ids have nearly the same hash");
    }
    directory_.resize(2 * bit);
    std::copy_n(directory_.data(), bit, directory_.data() + bit);
  }
  segments_.push_back({pool_->Allocate(kSegmentBuckets * sizeof(Bucket)), depth + 1});

  const Entry added = {BucketsOf(segments_.back()).data(), segments_.size() - 1};
  for (size_t i = (EntryOf(hash) & (bit - 1)) | bit; i < directory_.size(); i += 2 * bit) {
    directory_[i] = added;
  }
  Segment& old = segments_[old_number];
  old.depth = depth + 1;
  old.size = 0;
  std::array<Bucket, kSegmentBuckets> contents{};
  std::ranges::swap_ranges(BucketsOf(old), contents);
  PlaceAll(contents);
}

size_t RowIndex::ListSegment(size_t segment, std::span<uint64_t, kMaxSegmentIds> out) const {
  size_t count = 0;
  VisitSegment(segment, [&](uint64_t id, uint32_t /*row*/) { out[count++] = id; });
  return count;
}

}  // namespace gradwell
