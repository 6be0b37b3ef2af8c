#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/machine_memory.h"
#include "gradwell/error.h"

namespace gradwell {

class SpillFile;

// Unlike a full disk, which is a ResourceExhausted too.
class MemoryLimitReached : public ResourceExhausted {
 public:
  using ResourceExhausted::ResourceExhausted;
};

// Where a server keeps parameters. Slabs of all shards are packed into shared huge pages, so that
// random lookups miss the TLB less without each shard wasting most of a 2 MiB page. A freed slab
// serves the next request of its size. Thread-safe; must outlive its slabs.
class MemoryPool {
 public:
  // A cache holds rows that can move to the spill file. It is never refused, and its owner gives it
  // back when the pool is past its limit.
  enum class Use { kFixed, kCache };

  struct Release {
    MemoryPool* pool;
    size_t size;
    Use use;
    void operator()(std::byte* data) const { pool->Free(data, size, use); }
  };
  using Slab = std::unique_ptr<std::byte, Release>;

  // Counts memory from elsewhere against the limit, for as long as it lives.
  class Reservation {
   public:
    explicit Reservation(MemoryPool& pool) : pool_(&pool) {}
    Reservation(Reservation&& other) noexcept
        : pool_(other.pool_), bytes_(std::exchange(other.bytes_, 0)) {}
    Reservation& operator=(Reservation&& other) noexcept;
    ~Reservation();

    // Throws ResourceExhausted, and then changes nothing.
    void Grow(size_t bytes);
    size_t bytes() const { return bytes_; }

   private:
    MemoryPool* pool_;
    size_t bytes_ = 0;
  };

  // The file, if there is one, must outlive it.
  explicit MemoryPool(size_t limit_bytes = PhysicalMemoryBytes(), SpillFile* spill_file = nullptr)
      : limit_bytes_(limit_bytes), spill_file_(spill_file) {}
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  // Returns zeroed memory that starts on a cache line, or throws ResourceExhausted.
  Slab Allocate(size_t size, Use use = Use::kFixed);

  size_t used_bytes() const { return used_bytes_; }
  size_t fixed_bytes() const;
  // For buffers that it does not count. Caches leave them a sixteenth of the limit.
  size_t free_bytes() const;
  size_t limit_bytes() const { return limit_bytes_; }
  SpillFile* spill_file() const { return spill_file_; }
  // How often it has thrown ResourceExhausted, or its owner has for a full spill file.
  uint64_t refusals() const { return refusals_; }
  void CountRefusal() { ++refusals_; }

 private:
  void CheckRoomFor(size_t size);
  void Free(std::byte* data, size_t size, Use use);
  void MapRegion(size_t size);

  const size_t limit_bytes_;
  SpillFile* const spill_file_;
  mutable std::mutex mutex_;
  std::atomic<size_t> used_bytes_ = 0;
  size_t cache_bytes_ = 0;
  std::atomic<uint64_t> refusals_ = 0;
  std::vector<MutableBytes> regions_;
  MutableBytes untouched_;             // The rest of the newest region.
  std::map<size_t, std::byte*> free_;  // By size. A free slab starts with a pointer to the next.
};

}  // namespace gradwell
