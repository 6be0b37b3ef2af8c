// One key of the store, with its value.
#pragma once

#include <cstdint>
#include <string>

namespace gradwell {

// Counts the transactions that have changed the store.
enum class Revision : int64_t { kNone = 0 };
enum class LeaseId : int64_t { kNone = 0 };

constexpr Revision After(Revision revision) { return Revision{static_cast<int64_t>(revision) + 1}; }

struct Entry {
  std::string key;
  std::string value;
  Revision created{};
  Revision modified{};
  LeaseId lease{};  // The entry is deleted when this ends.

  bool operator==(const Entry&) const = default;
};

}  // namespace gradwell
