// MNIST's format: unsigned bytes, with the images in one file and their labels in another.
#pragma once

#include <string_view>

#include "data/layout.h"

namespace gradwell {

constexpr uint64_t kIdxLabelsOffset = 8;

bool LooksLikeIdx(std::string_view start);

// Completes the layout of an images file from its first bytes, and finds and checks its labels.
void ReadIdxHeader(std::string_view start, Layout& layout);

}  // namespace gradwell
