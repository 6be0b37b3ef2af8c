#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gradwell {

// Of one table, in one call.
constexpr size_t kMaxIds = size_t{1} << 31;

struct IdRange {
  uint32_t first = 0;
  uint32_t count = 0;
};

// Moves the distinct ids to the front, in the order in which they first appear, and returns how
// many they are. `places` gets where each of the given ids then is.
uint32_t MergeDuplicates(std::span<uint64_t> ids, uint32_t* places);

}  // namespace gradwell
