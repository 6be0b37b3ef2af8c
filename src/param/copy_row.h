#pragma once

#include <cstddef>
#include <cstring>

namespace gradwell {

// For rows as short as most embeddings, a call to memcpy costs more than the copy.
inline void CopyRow(const float* from, size_t dim, float* to) {
  constexpr size_t kPiece = 8;
  size_t i = 0;
  for (; i + kPiece <= dim; i += kPiece) std::memcpy(to + i, from + i, kPiece * sizeof(float));
  for (; i < dim; ++i) to[i] = from[i];
}

// The compiler turns each piece of a fixed size into vector instructions.
inline void AddRow(const float* __restrict from, size_t dim, float* __restrict to) {
  constexpr size_t kPiece = 4;
  size_t i = 0;
  for (; i + kPiece <= dim; i += kPiece) {
    for (size_t j = 0; j < kPiece; ++j) to[i + j] += from[i + j];
  }
  for (; i < dim; ++i) to[i] += from[i];
}

}  // namespace gradwell
