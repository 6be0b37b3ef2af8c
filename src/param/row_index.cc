#include "param/row_index.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/check.h"
#include "base/fail.h"

namespace gradwell {

void RowIndex::Segment::Place(uint64_t id, uint32_t row) {
  for (uint64_t probe = Mix64(id);; ++probe) {
    Bucket& bucket = buckets[probe % kSegmentBuckets];
    if (bucket.size < kBucketSlots) {
      bucket.ids[bucket.size] = id;
      bucket.rows_plus_one[bucket.size++] = row + 1;
      return;
    }
    ++bucket.passed;
  }
}

void RowIndex::Reserve(size_t ids) {
  if (!directory_.empty() || ids == 0) return;
  const size_t count = std::bit_ceil(DivideUp(ids, kMaxSegmentIds));
  std::vector<SegmentInfo> segments;
  std::vector<Entry> directory;
  for (size_t i = 0; i < count; ++i) {
    segments.push_back(
        {pool_->Allocate(sizeof(Segment)), static_cast<uint32_t>(std::countr_zero(count))});
    directory.push_back({segments.back().segment(), i});
  }
  segments_ = std::move(segments);
  directory_ = std::move(directory);
}

void RowIndex::Insert(uint64_t id, uint32_t row) {
  if (directory_.empty()) Reserve(1);
  const uint64_t hash = Mix64(id);
  while (InfoOf(hash).size == kMaxSegmentIds) Split(hash);
  SegmentOf(hash)->Place(id, row);
  ++InfoOf(hash).size;
}

void RowIndex::Erase(uint64_t id) {
  GRADWELL_CHECK(Find(id) != kAbsent);
  const uint64_t hash = Mix64(id);
  --InfoOf(hash).size;
  for (uint64_t probe = hash;; ++probe) {
    Bucket& bucket = SegmentOf(hash)->buckets[probe % kSegmentBuckets];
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
  const size_t old_number = directory_[EntryOf(hash)].number;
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
  segments_.push_back({pool_->Allocate(sizeof(Segment)), depth + 1});

  const Entry added = {segments_.back().segment(), segments_.size() - 1};
  for (size_t i = (EntryOf(hash) & (bit - 1)) | bit; i < directory_.size(); i += 2 * bit) {
    directory_[i] = added;
  }
  SegmentInfo& old_info = segments_[old_number];
  old_info.depth = depth + 1;
  old_info.size = 0;
  const Segment contents = std::exchange(*old_info.segment(), Segment{});
  for (const Bucket& bucket : contents.buckets) {
    for (size_t slot = 0; slot < bucket.size; ++slot) {
      SegmentInfo& info = InfoOf(Mix64(bucket.ids[slot]));
      info.segment()->Place(bucket.ids[slot], bucket.rows_plus_one[slot] - 1);
      ++info.size;
    }
  }
}

size_t RowIndex::ListSegment(size_t segment, std::span<uint64_t, kMaxSegmentIds> out) const {
  size_t count = 0;
  VisitSegment(segment, [&](uint64_t id, uint32_t /*row*/) { out[count++] = id; });
  return count;
}

}  // namespace gradwell
