// How a table's weights are kept.
#pragma once

namespace gradwell {

// Rows are read and written as float32 whatever their storage, and an optimizer's state is always
// float32. A step on 16-bit weights is rounded up or down at random, so that small steps add up,
// and in the same way on every copy and in every run. int8 is only for saved and served models.
enum class Storage { kFloat32, kFloat16, kInt8, kBFloat16 };

}  // namespace gradwell
