#pragma once

#include <algorithm>
#include <vector>

#include "shard/held_parameter.h"

namespace gradwell {

// A shard's tables in the order of their keys. A group has them in that order too, so it finds them
// in one sweep of contiguous memory, where a hash map would miss the cache for each.
class TableDirectory {
 public:
  struct Entry {
    ParameterKey key;
    HeldParameter* parameter;
    TableRows* rows;
  };

  // For whatever the shard now holds under the key, which may be a tensor, or null.
  void Set(ParameterKey key, HeldParameter* parameter) {
    auto place = std::ranges::lower_bound(entries_, key, {}, &Entry::key);
    if (place != entries_.end() && place->key == key) place = entries_.erase(place);
    if (parameter != nullptr && parameter->table() != nullptr)
      entries_.insert(place, {key, parameter, parameter->table()});
  }
  void Clear() { entries_.clear(); }

  // Null unless it is a table. `next` starts at 0, and makes rising keys quick to find.
  const Entry* Find(ParameterKey key, size_t& next) const {
    constexpr size_t kNear = 8;
    for (const size_t end = std::min(next + kNear, entries_.size()); next < end; ++next) {
      if (entries_[next].key == key) return &entries_[next++];
    }
    next = static_cast<size_t>(std::ranges::lower_bound(entries_, key, {}, &Entry::key) -
                               entries_.begin());
    return next < entries_.size() && entries_[next].key == key ? &entries_[next++] : nullptr;
  }

 private:
  std::vector<Entry> entries_;
};

}  // namespace gradwell
