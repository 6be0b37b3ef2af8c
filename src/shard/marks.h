#pragma once

#include <compare>
#include <cstdint>
#include <unordered_map>

#include "base/ids.h"

namespace gradwell {

// A point in a stream. It names a part by what it writes and not by its index, so it means the same
// to two senders whose versions of an update do not hold the same parameters.
struct Position {
  uint64_t number = 1;
  ParameterKey parameter{};
  uint64_t block = 0;

  Position AfterPart() const { return {number, parameter, block + 1}; }
  Position NextUpdate() const { return {number + 1}; }

  std::strong_ordering operator<=>(const Position&) const = default;
};

// How far one shard has got in one stream: everything before the mark is applied, and nothing
// from it on.
class Mark {
 public:
  // Whether the sender, continuing at `from`, would skip something that is not applied.
  bool LeavesGap(const Position& from) const { return from > next_; }
  bool Covers(const Position& part) const { return part < next_; }

  // Never moves back.
  void AdvanceTo(const Position& position) {
    if (position > next_) next_ = position;
  }

 private:
  Position next_;
};

using Marks = std::unordered_map<StreamId, Mark>;

}  // namespace gradwell
