// What a cell's text means.
#pragma once

#include <optional>
#include <string_view>

namespace gradwell {

// Without spaces and tabs at either end.
std::string_view Trim(std::string_view text);

bool EqualIgnoringCase(std::string_view a, std::string_view b);

// A decimal number that float32 can hold, with an optional sign. Not "inf" or "nan".
std::optional<double> ParseNumber(std::string_view text);

// Empty, or one of the usual spellings of a missing value.
bool IsMissing(std::string_view text);

}  // namespace gradwell
