// Raw memory: views of it, alignment, and a reusable buffer.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

namespace gradwell {

static_assert(
    std::endian::native == std::endian::little,
    "arrays are sent and stored as they lie in memory, and both formats say little-endian");

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr size_t kCacheLineBytes = 64;

constexpr size_t DivideUp(size_t n, size_t divisor) {
  return n / divisor + static_cast<size_t>(n % divisor != 0);
}
constexpr size_t RoundUp(size_t n, size_t multiple) { return DivideUp(n, multiple) * multiple; }

// The bytes must be aligned for T.
template <class T>
std::span<const T> As(Bytes bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}
template <class T>
std::span<T> AsMutable(MutableBytes bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

template <class T>
MutableBytes BytesOf(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

inline Bytes AsBytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Unlike memcpy, takes an empty span whose pointer is null.
inline void CopyBytes(Bytes from, std::byte* to) {
  if (!from.empty()) std::memcpy(to, from.data(), from.size());
}

// Page-aligned memory that is kept between uses: touching fresh pages costs several times as much
// as copying into used ones, and the kernel copies fastest between aligned addresses.
class Buffer {
 public:
  // Returns `size` bytes. Their contents survive only if the buffer did not have to grow.
  MutableBytes Resize(size_t size);

  MutableBytes bytes() const { return {data_.get(), size_}; }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };

  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace gradwell
