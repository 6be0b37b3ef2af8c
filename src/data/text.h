// What a cell's text means.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gradwell {

// Without spaces and tabs at either end.
std::string_view Trim(std::string_view text);

// Of ASCII letters.
bool EqualIgnoringCase(std::string_view a, std::string_view b);
// Ignores the case of any script.
bool IsSameName(std::string_view a, std::string_view b);

// What comes before a number's fraction in a file. The other mark may then group its thousands.
// While it is unknown, "1.234" is a fraction and "1,234" is no number. Stored datasets use these
// numbers.
enum class Decimal { kUnknown, kPoint, kComma };

// Takes "." or ",". Throws InvalidArgument.
Decimal DecimalNamed(std::string_view mark);

// A decimal number that float32 can hold, with an optional sign. Not "inf" or "nan".
std::optional<double> ParseNumber(std::string_view text);
std::optional<double> ParseNumber(std::string_view text, Decimal decimal);
// Such a number with a point and no groups: "1.234,5" gives "1234.5". Nothing if it is no number.
std::optional<std::string> PlainNumber(std::string_view text, Decimal decimal);

// Empty, or one of the usual spellings of a missing value.
bool IsMissing(std::string_view text);

}  // namespace gradwell
