// What keeps the findings of one look within a message, and within a transaction of the store.
#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace gradwell::wire {

constexpr int kMostSegmentsInLook = 32;
constexpr int kMostPagesInLook = 80;
constexpr size_t kMaxSegmentBytes = 96 * kKiB;
constexpr size_t kMaxCursorPageBytes = 96 * kKiB;
// Of segments and pages together.
constexpr size_t kMaxLookBytes = 224 * kKiB;

// The pages that list files. The one with this number describes the first of them.
constexpr uint32_t kFilePages = 256;

}  // namespace gradwell::wire
