// bfloat16 is the upper half of a float32: the same range, with 8 significant bits.
#pragma once

#include <cstdint>
#include <span>

namespace gradwell {

// Rounds to the nearest, ties to even. What is finite stays finite, and a NaN stays one.
void Narrow(std::span<const float> values, uint16_t* out);
void Widen(std::span<const uint16_t> values, float* out);

}  // namespace gradwell
