#pragma once

#include <cstddef>

#include "base/bytes.h"

namespace gradwell {

// Starts to load a cache line. GCC takes a function that only prefetches for one with no effect,
// and drops the calls to it, which the empty statement prevents.
inline void Prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// How many records ahead of its work a loop loads them. Its arithmetic then runs while they arrive.
constexpr size_t kRecordsAhead = 32;

// That is all of most records, and the hardware follows a longer one by itself. It may be null.
template <class T>
inline void PrefetchRecord(const T* record, size_t size) {
  if (record == nullptr) return;
  Prefetch(record);
  Prefetch(record + size / 2);
  Prefetch(record + size - 1);
}

template <class T>
inline void PrefetchObject(const T& object, size_t bytes = sizeof(T)) {
  const auto* const start = reinterpret_cast<const std::byte*>(&object);
  for (size_t offset = 0; offset < bytes; offset += kCacheLineBytes) Prefetch(start + offset);
  Prefetch(start + bytes - 1);
}

}  // namespace gradwell
