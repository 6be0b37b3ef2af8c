// Include this, and never the library's own header. The library would cast any number to any
// integer type: 2.5 to 2, -1 to a huge count, and 1e30 with undefined behaviour.
#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <type_traits>
#include <utility>

namespace gradwell {

template <class T>
concept StoredAsInteger = std::is_enum_v<T> ||(std::is_integral_v<T> && !std::is_same_v<T, bool>);

template <StoredAsInteger T, class AnyJson>
bool HoldsExactly(const AnyJson& number) {
  if constexpr (std::is_enum_v<T>) {
    // Version 3.11.2 writes every enum as signed: half of all 64-bit ids are negative.
    if (sizeof(T) == sizeof(int64_t)) return number.is_number_integer();
    return HoldsExactly<std::underlying_type_t<T>>(number);
  } else {
    if (const auto* value = number.template get_ptr<const uint64_t*>())
      return std::in_range<T>(*value);
    const auto* value = number.template get_ptr<const int64_t*>();
    return value != nullptr && std::in_range<T>(*value);
  }
}

}  // namespace gradwell

// NOLINTBEGIN(readability-identifier-naming): the library fixes these names.
template <gradwell::StoredAsInteger T>
struct nlohmann::adl_serializer<T, void> {
  template <class AnyJson>
  static void from_json(const AnyJson& json, T& out) {
    if (json.is_number() && !gradwell::HoldsExactly<T>(json)) {
      constexpr int kIncompatibleType = 302;
      throw AnyJson::type_error::create(kIncompatibleType,
                                        json.dump() + " is not a whole number that fits", &json);
    }
    ::nlohmann::from_json(json, out);
  }

  template <class AnyJson>
  static void to_json(AnyJson& json, T value) {
    ::nlohmann::to_json(json, value);
  }
};
// NOLINTEND(readability-identifier-naming)
