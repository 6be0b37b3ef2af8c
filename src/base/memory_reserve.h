#pragma once

#include <cstddef>
#include <utility>

namespace gradwell {

// While one is alive, a MemoryPool refuses this thread the last sixteenth of its limit.
class MemoryReserve {
 public:
  explicit MemoryReserve(bool keep) : was_kept_(std::exchange(IsKept(), keep)) {}
  MemoryReserve(const MemoryReserve&) = delete;
  MemoryReserve& operator=(const MemoryReserve&) = delete;
  ~MemoryReserve() { IsKept() = was_kept_; }

  static size_t BytesOf(size_t limit_bytes) { return IsKept() ? limit_bytes / 16 : 0; }

 private:
  static bool& IsKept() {
    thread_local bool is_kept = false;
    return is_kept;
  }

  bool was_kept_;
};

}  // namespace gradwell
