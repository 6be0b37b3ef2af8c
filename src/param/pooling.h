// Pools a table's rows into bags, and sums the bags' gradients back into rows. Each element is
// summed by itself in the order of the ids, so every instruction set gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gradwell {

struct Bags {
  std::span<const uint32_t> rows;    // Of each id, bag after bag.
  std::span<const uint32_t> bounds;  // Bag i has the ids from bounds[i] up to bounds[i + 1].
  std::span<const float> weights;    // One for each id, or none.
  bool takes_mean = false;
  uint32_t padding_row = 0;  // It holds zeros, and a mean does not count it.
};

// `dim` columns of a matrix whose rows start `stride` floats apart.
template <class T>
struct Columns {
  T* first;
  size_t stride;
  size_t dim;
};

// `table` has a row of out.dim floats for each number in bags.rows. An empty bag gives zeros.
void Pool(const Bags& bags, const float* table, const Columns<float>& out);
// Adds each bag's gradient to the gradients of its rows.
void AddGradients(const Bags& bags, const Columns<const float>& gradients, float* table);

}  // namespace gradwell
