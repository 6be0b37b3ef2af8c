#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "gradwell/array.h"

namespace gradwell {

constexpr int kDTypeCount = 6;

constexpr bool IsFloat(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }

// Nothing when an extent is negative or the product overflows.
std::optional<uint64_t> CountElements(const Shape& shape);

// As Python writes it: "(512, 8)", "(3,)" or "()".
std::string ShapeText(const Shape& shape);

}  // namespace gradwell
