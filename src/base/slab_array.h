#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "base/memory_pool.h"

namespace gradwell {

// Numbered items of `stride` floats each, in slabs that never move. New ones are zero.
class SlabArray {
 public:
  SlabArray(size_t stride, MemoryPool& pool, MemoryPool::Use use = MemoryPool::Use::kFixed);
  template <class T>
  static SlabArray Of(MemoryPool& pool, MemoryPool::Use use = MemoryPool::Use::kFixed) {
    static_assert(sizeof(T) % sizeof(float) == 0 && alignof(T) <= alignof(float));
    return {sizeof(T) / sizeof(float), pool, use};
  }

  float* At(uint32_t item) const {
    const uint32_t shift = ShiftOf(item);
    return starts_[size_t{item >> shift} + shift - first_shift_] +
           (item & ((1U << shift) - 1)) * stride_;
  }
  template <class T>
  T& As(uint32_t item) const {
    return *reinterpret_cast<T*>(At(item));
  }

  // Makes room for that many. Throws ResourceExhausted.
  void GrowTo(size_t items) {
    while (capacity_ < items) AddSlab();
  }
  // Frees the slabs that hold none of the first so many.
  void ShrinkTo(size_t items);

  size_t stride() const { return stride_; }
  size_t capacity() const { return capacity_; }
  size_t bytes() const { return capacity_ * stride_ * sizeof(float); }
  // What At() reads, for a caller that loads it ahead.
  std::span<float* const> starts() const { return starts_; }

 private:
  // The item's slab holds 2 to this power. The first slabs double in size, so that a short array
  // takes little memory.
  uint32_t ShiftOf(size_t item) const {
    return std::min<uint32_t>(std::bit_width(item | (1U << first_shift_)) - 1, last_shift_);
  }
  void AddSlab();

  // What a lookup reads comes first.
  std::vector<float*> starts_;
  size_t stride_;
  uint32_t last_shift_;
  uint32_t first_shift_;
  size_t capacity_ = 0;
  MemoryPool* pool_;
  MemoryPool::Use use_;
  std::vector<MemoryPool::Slab> slabs_;
};

}  // namespace gradwell
