// What a table's row holds before its first push. The values depend on the seed, the table's name
// and the row's id alone, so every trainer reads the same ones and reading them stores nothing.
#pragma once

#include <cstdint>
#include <variant>

namespace gradwell {

struct Zeros {};

// Normally distributed around zero.
struct Normal {
  double std = 0.01;
  uint64_t seed = 0;
};

// Evenly distributed from `low` to `high`.
struct Uniform {
  double low = 0;
  double high = 1;
  uint64_t seed = 0;
};

using Initializer = std::variant<Zeros, Normal, Uniform>;

}  // namespace gradwell
