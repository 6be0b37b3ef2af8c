// Arrays and texts between Python and C++. The package converts arrays before they get here, but
// nothing here trusts that it has.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "gradwell/array.h"

namespace gradwell::python {

namespace nb = nanobind;

using NumpyArray = nb::ndarray<nb::numpy>;
using ReadOnlyArray = nb::ndarray<nb::numpy, nb::ro>;

// Views of Python's arrays, which stay in place for as long as this lives. Each throws unless the
// array is contiguous and of one of Gradwell's types.
class Loans {
 public:
  Loans() = default;
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans();

  ArrayView Read(nb::handle array);
  MutableArrayView Write(nb::handle array);
  IdView Ids(nb::handle array);

 private:
  MutableArrayView Borrow(nb::handle array, int flags);

  std::deque<Py_buffer> buffers_;
};

// An array that takes the elements over.
template <class T>
NumpyArray ArrayOf(std::vector<T> elements) {
  auto owned = std::make_unique<std::vector<T>>(std::move(elements));
  owned->reserve(1);  // NumPy wants an address.
  const nb::capsule owner(
      owned.get(), [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  std::vector<T>& kept = *owned.release();
  return NumpyArray(kept.data(), {kept.size()}, owner, {}, nb::dtype<T>());
}

// An array over memory that `owner` keeps alive.
ReadOnlyArray ViewOf(const void* data, DType dtype, const Shape& shape, nb::handle owner);

// Bytes that are not UTF-8 are replaced.
nb::str MessageOf(std::string_view text);
// Paths travel as bytes, since they need not be UTF-8.
inline nb::bytes BytesFrom(std::string_view text) { return nb::bytes(text.data(), text.size()); }
inline std::string_view ViewOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
// Throws InvalidArgument if it holds a zero, where the system would cut it short.
std::string PathOf(const nb::bytes& path);
std::vector<std::string> PathsOf(const std::vector<nb::bytes>& paths);

}  // namespace gradwell::python
