#include "python/values.h"

#include <algorithm>

#include "base/fail.h"
#include "param/dtype.h"

namespace gradwell::python {
namespace {

DType TypeOf(const Py_buffer& buffer) {
  std::string_view format = buffer.format != nullptr ? buffer.format : "B";
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  const bool wide = buffer.itemsize == 8;
  if (format.size() == 1 && (wide || buffer.itemsize == 4)) {
    if (format.find_first_of("fd") == 0) return wide ? DType::kFloat64 : DType::kFloat32;
    if (format.find_first_of("ilq") == 0) return wide ? DType::kInt64 : DType::kInt32;
    if (format.find_first_of("ILQ") == 0) return wide ? DType::kUInt64 : DType::kUInt32;
  }
  Fail("an array's elements have the format {}, which Gradwell does not use", Quoted(format));
}

}  // namespace

Loans::~Loans() {
  for (Py_buffer& buffer : buffers_) PyBuffer_Release(&buffer);
}

MutableArrayView Loans::Borrow(nb::handle array, int flags) {
  Py_buffer& buffer = buffers_.emplace_back();
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags) != 0) {
    buffers_.pop_back();
    throw nb::python_error();
  }
  return {TypeOf(buffer),
          {static_cast<std::byte*>(buffer.buf), static_cast<size_t>(buffer.len)},
          Shape(buffer.shape, buffer.shape + buffer.ndim)};
}

ArrayView Loans::Read(nb::handle array) {
  const MutableArrayView view = Borrow(array, 0);
  return {view.dtype(), view.bytes(), view.shape()};
}

MutableArrayView Loans::Write(nb::handle array) { return Borrow(array, PyBUF_WRITABLE); }

IdView Loans::Ids(nb::handle array) {
  const ArrayView view = Read(array);
  const auto* first = reinterpret_cast<const uint64_t*>(view.bytes().data());
  const size_t count = view.bytes().size() / sizeof(uint64_t);
  if ((view.dtype() != DType::kInt64 && view.dtype() != DType::kUInt64) ||
      (count > 0 && reinterpret_cast<uintptr_t>(first) % alignof(uint64_t) != 0)) {
    Fail("ids must be aligned 64-bit integers, not {}", DTypeName(view.dtype()));
  }
  return std::span(first, count);
}

ReadOnlyArray ViewOf(const void* data, DType dtype, const Shape& shape, nb::handle owner) {
  using Code = nb::dlpack::dtype_code;
  const bool is_signed = dtype == DType::kInt32 || dtype == DType::kInt64;
  const Code integer = is_signed ? Code::Int : Code::UInt;
  const nb::dlpack::dtype type = {static_cast<uint8_t>(IsFloat(dtype) ? Code::Float : integer),
                                  static_cast<uint8_t>(8 * DTypeSize(dtype)), 1};
  const std::vector<size_t> extents(shape.begin(), shape.end());
  return {data, extents.size(), extents.data(), owner, nullptr, type};
}

nb::str MessageOf(std::string_view text) {
  PyObject* const decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string PathOf(const nb::bytes& path) {
  const std::string_view text = ViewOf(path);
  if (text.find('\0') != std::string_view::npos) Fail("the path {} holds a zero", Quoted(text));
  return std::string(text);
}

std::vector<std::string> PathsOf(const std::vector<nb::bytes>& paths) {
  std::vector<std::string> texts(paths.size());
  std::transform(paths.begin(), paths.end(), texts.begin(), PathOf);
  return texts;
}

}  // namespace gradwell::python
