#include "base/bytes.h"

#include <algorithm>

#include "base/fail.h"

namespace gradwell {

MutableBytes Buffer::Resize(size_t size) {
  constexpr size_t kPageBytes = 4 * kKiB;
  if (size > capacity_) {
    const size_t capacity = RoundUp(std::max(size, capacity_ + capacity_ / 2), kPageBytes);
    auto* data = static_cast<std::byte*>(std::aligned_alloc(kPageBytes, capacity));
    if (data == nullptr) Fail<ResourceExhausted>("out of memory for a buffer of {} bytes", size);
    data_.reset(data);
    capacity_ = capacity;
  }
  size_ = size;
  return bytes();
}

}  // namespace gradwell
