#include "base/memory_pool.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "base/fail.h"
#include "base/memory_reserve.h"
#include "base/wording.h"

namespace gradwell {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;
constexpr size_t kRegionBytes = 64 * kMiB;

size_t PageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace

MemoryPool::~MemoryPool() {
  for (const MutableBytes region : regions_) {
    ASAN_UNPOISON_MEMORY_REGION(region.data(), region.size());
    munmap(region.data(), region.size());
  }
}

MemoryPool::Slab MemoryPool::Allocate(size_t size, Use use) {
  const size_t slab_size = RoundUp(std::max<size_t>(size, 1), kCacheLineBytes);
  const std::lock_guard lock(mutex_);
  if (use == Use::kFixed) CheckRoomFor(slab_size);
  std::byte*& first_free = free_[slab_size];
  std::byte* data = first_free;
  if (data != nullptr) {
    ASAN_UNPOISON_MEMORY_REGION(data, slab_size);
    std::memcpy(&first_free, data, sizeof first_free);
    std::memset(data, 0, slab_size);
  } else {
    if (untouched_.size() < slab_size) MapRegion(std::max(slab_size, kRegionBytes));
    data = untouched_.data();
    untouched_ = untouched_.subspan(slab_size);
    ASAN_UNPOISON_MEMORY_REGION(data, size);
  }
  used_bytes_ += slab_size;
  if (use == Use::kCache) cache_bytes_ += slab_size;
  return {data, Release{this, slab_size, use}};
}

void MemoryPool::CheckRoomFor(size_t size) {
  if (size + MemoryReserve::BytesOf(limit_bytes_) <= limit_bytes_ - (used_bytes_ - cache_bytes_))
    return;
  ++refusals_;
  Fail<MemoryLimitReached>("{} fill the memory limit of {} (add servers or memory)",
                           spill_file_ != nullptr
                               ? "the indexes of tables, and all else that cannot spill,"
                               : "parameters",
                           SizeText(static_cast<double>(limit_bytes_)));
}

void MemoryPool::Free(std::byte* data, size_t size, Use use) {
  const std::lock_guard lock(mutex_);
  std::byte*& first_free = free_.at(size);
  ASAN_UNPOISON_MEMORY_REGION(data, size);
  // The next request may be for another size, so whole pages go back to the system. That splits a
  // huge page, which is too high a price for the small slabs that a growing table leaves behind.
  constexpr size_t kSmallSlabBytes = 8 * kKiB;
  const auto address = reinterpret_cast<uintptr_t>(data);
  const size_t skipped = RoundUp(address, PageBytes()) - address;
  if (size > std::max(skipped, kSmallSlabBytes))
    madvise(data + skipped, (size - skipped) / PageBytes() * PageBytes(), MADV_DONTNEED);
  std::memcpy(data, &first_free, sizeof first_free);
  ASAN_POISON_MEMORY_REGION(data, size);
  first_free = data;
  used_bytes_ -= size;
  if (use == Use::kCache) cache_bytes_ -= size;
}

void MemoryPool::MapRegion(size_t size) {
  const size_t mapped = size + kHugePageBytes;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) FailWithErrno(errno, "cannot map memory for parameters");
  madvise(start, mapped, MADV_HUGEPAGE);  // Advice only: ordinary pages work too.
  ASAN_POISON_MEMORY_REGION(start, mapped);
  const auto address = reinterpret_cast<uintptr_t>(start);
  untouched_ = regions_.emplace_back(static_cast<std::byte*>(start), mapped)
                   .subspan(RoundUp(address, kHugePageBytes) - address, size);
}

MemoryPool::Reservation& MemoryPool::Reservation::operator=(Reservation&& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MemoryPool::Reservation::~Reservation() {
  const std::lock_guard lock(pool_->mutex_);
  pool_->used_bytes_ -= bytes_;
}

void MemoryPool::Reservation::Grow(size_t bytes) {
  const std::lock_guard lock(pool_->mutex_);
  pool_->CheckRoomFor(bytes);
  pool_->used_bytes_ += bytes;
  bytes_ += bytes;
}

size_t MemoryPool::fixed_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_ - cache_bytes_;
}

size_t MemoryPool::free_bytes() const {
  const std::lock_guard lock(mutex_);
  return std::max(limit_bytes_ - std::min<size_t>(used_bytes_, limit_bytes_),
                  std::min(cache_bytes_, limit_bytes_ / 16));
}

}  // namespace gradwell
