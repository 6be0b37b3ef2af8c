#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace gradwell {

// The text as a decimal number, if all of it is one and T can hold it.
template <class T>
std::optional<T> ParseWhole(std::string_view text) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace gradwell
