// Views of the caller's memory. Gradwell sends from them and receives into them; it never owns
// them. Each converts implicitly from a std::vector, std::array or std::span.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace gradwell {

// The numbers are stored and sent, so they never change.
enum class DType { kFloat32 = 0, kFloat64 = 1, kInt32 = 2, kUInt32 = 3, kInt64 = 4, kUInt64 = 5 };

// NumPy's name for the type, such as "float32".
std::string_view DTypeName(DType dtype);
// The bytes in one element.
size_t DTypeSize(DType dtype);

// Row-major. An empty shape is a scalar.
using Shape = std::vector<int64_t>;

template <class T>
concept Element = std::is_arithmetic_v<T> &&(sizeof(T) == 4 || sizeof(T) == 8);

template <Element T>
constexpr DType DTypeOf() {
  constexpr bool kWide = sizeof(T) == 8;
  if (std::is_floating_point_v<T>) return kWide ? DType::kFloat64 : DType::kFloat32;
  if (std::is_signed_v<T>) return kWide ? DType::kInt64 : DType::kInt32;
  return kWide ? DType::kUInt64 : DType::kUInt32;
}

// The type of a contiguous container's elements, with its constness.
template <class Container>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Container&>()))>;

// Contiguous elements of one type. A view with a shape must match the parameter's shape; a view
// without one need only have the right number of elements.
template <class Byte>
class BasicArrayView {
 public:
  BasicArrayView() = default;

  BasicArrayView(DType dtype, std::span<Byte> bytes, std::optional<Shape> shape = std::nullopt)
      : dtype_(dtype), bytes_(bytes), shape_(std::move(shape)) {}

  template <class Container, Element T = ElementOf<Container>,
            class = std::enable_if_t<std::is_const_v<Byte> || !std::is_const_v<T>>>
  BasicArrayView(Container&& values, std::optional<Shape> shape = std::nullopt)
      : BasicArrayView(DTypeOf<T>(),
                       {reinterpret_cast<Byte*>(std::data(values)), std::size(values) * sizeof(T)},
                       std::move(shape)) {}

  DType dtype() const { return dtype_; }
  std::span<Byte> bytes() const { return bytes_; }
  const std::optional<Shape>& shape() const { return shape_; }

 private:
  DType dtype_ = DType::kFloat32;
  std::span<Byte> bytes_;
  std::optional<Shape> shape_;
};

using ArrayView = BasicArrayView<const std::byte>;
using MutableArrayView = BasicArrayView<std::byte>;

// Row ids, signed or unsigned. All 2^64 values are legal; -1 and 2^64 - 1 are the same id.
class IdView {
 public:
  IdView() = default;

  template <class Container, std::integral T = ElementOf<const Container>,
            class = std::enable_if_t<sizeof(T) == sizeof(uint64_t)>>
  IdView(const Container& ids)
      : ids_(reinterpret_cast<const uint64_t*>(std::data(ids)), std::size(ids)) {}

  std::span<const uint64_t> span() const { return ids_; }

 private:
  std::span<const uint64_t> ids_;
};

}  // namespace gradwell
