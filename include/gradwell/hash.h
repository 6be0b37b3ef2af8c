#pragma once

#include <cstdint>
#include <string_view>

namespace gradwell {

// Turns text into a table id. Use a column's name as the salt to keep its ids apart from those of
// other columns. The result is the same on every machine and in every release: XXH3-64 of `value`,
// seeded with XXH3-64 of `salt` (or with 0 when there is no salt).
uint64_t Hash(std::string_view value, std::string_view salt = {});

}  // namespace gradwell
