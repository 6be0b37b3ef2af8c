#include "data/text.h"

#include <fast_float/fast_float.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace gradwell {

std::string_view Trim(std::string_view text) {
  const auto is_padding = [](char c) { return c == ' ' || c == '\t'; };
  while (!text.empty() && is_padding(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_padding(text.back())) text.remove_suffix(1);
  return text;
}

bool EqualIgnoringCase(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || strncasecmp(a.data(), b.data(), a.size()) == 0);
}

std::optional<double> ParseNumber(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (text.empty()) return std::nullopt;
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  const bool fits = std::abs(value) <= std::numeric_limits<float>::max();
  if (error != std::errc() || end != text.data() + text.size() || !fits) return std::nullopt;
  return value;
}

bool IsMissing(std::string_view text) {
  static constexpr std::array<std::string_view, 11> kSpellings = {
      "", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"};
  return std::any_of(kSpellings.begin(), kSpellings.end(),
                     [&](std::string_view spelling) { return EqualIgnoringCase(text, spelling); });
}

}  // namespace gradwell
