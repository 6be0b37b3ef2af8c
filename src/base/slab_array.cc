#include "base/slab_array.h"

namespace gradwell {
namespace {

// Small, because every shard of every table has one that is partly empty.
constexpr size_t kLastSlabBytes = 32 * kKiB;
constexpr size_t kFirstSlabBytes = 512;

uint32_t SlabShift(size_t slab_bytes, size_t stride) {
  const size_t items = std::max<size_t>(slab_bytes / (stride * sizeof(float)), 1);
  return static_cast<uint32_t>(std::bit_width(items)) - 1;
}

}  // namespace

SlabArray::SlabArray(size_t stride, MemoryPool& pool, MemoryPool::Use use)
    : stride_(stride),
      last_shift_(SlabShift(kLastSlabBytes, stride)),
      first_shift_(SlabShift(kFirstSlabBytes, stride)),
      pool_(&pool),
      use_(use) {}

void SlabArray::AddSlab() {
  const size_t items = size_t{1} << ShiftOf(capacity_);
  MemoryPool::Slab slab = pool_->Allocate(items * stride_ * sizeof(float), use_);
  starts_.resize(slabs_.size() + 1);
  starts_.back() = reinterpret_cast<float*>(slab.get());
  slabs_.push_back(std::move(slab));
  capacity_ += items;
}

void SlabArray::ShrinkTo(size_t items) {
  while (capacity_ > items) {
    const size_t before_last = capacity_ - (size_t{1} << ShiftOf(capacity_ - 1));
    if (before_last < items) break;
    slabs_.pop_back();
    capacity_ = before_last;
  }
  starts_.resize(slabs_.size());
}

}  // namespace gradwell
