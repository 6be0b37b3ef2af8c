#pragma once

#include <string_view>

namespace gradwell {

// Also false for text with a NUL, which is a sign of a binary or UTF-16 file.
bool IsUtf8Text(std::string_view text);

}  // namespace gradwell
