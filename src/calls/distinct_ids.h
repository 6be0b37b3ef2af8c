#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"
#include "calls/duplicates.h"

namespace gradwell {

struct IdList {
  std::span<const uint64_t> ids;
  std::optional<uint64_t> padding;  // An id that stands for no row.
};

size_t CountIds(std::span<const IdList> lists);

// The distinct ids among some lists, found by hashing. They are ordered by shard, and within a
// shard by their first appearance.
class DistinctIds {
 public:
  // The lists may hold kMaxIds in all.
  void Assign(std::span<const IdList> lists, uint32_t shard_count);
  // Whether Assign() would give the same for these lists.
  bool Matches(std::span<const IdList> lists) const;

  std::span<const uint64_t> ids() const { return ids_; }
  size_t size() const { return ids_.size(); }
  // Where each id of the lists is among the distinct ones. For padding it is size().
  std::span<const uint32_t> places() const { return places_; }

  uint32_t shard_count() const { return static_cast<uint32_t>(starts_.size() - 1); }
  IdRange RangeOf(ShardId shard) const {
    return {starts_[Number(shard)], starts_[Number(shard) + 1] - starts_[Number(shard)]};
  }

 private:
  std::vector<uint32_t> starts_ = {0};  // Of each shard's ids, and then their end.
  std::vector<uint64_t> ids_;
  std::vector<uint32_t> places_;
};

}  // namespace gradwell
