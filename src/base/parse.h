#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gradwell {

// The text as a number, if all of it is one and T can hold it. An integer may be given a base.
template <class T, class... Base>
std::optional<T> ParseWhole(std::string_view text, Base... base) {
  T number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

inline std::optional<uint64_t> ParseHex(std::string_view text) {
  return ParseWhole<uint64_t>(text, 16);
}

// Of ASCII letters only, whatever the locale.
inline std::string LowerCase(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

}  // namespace gradwell
