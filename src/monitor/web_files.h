#pragma once

#include <string_view>

namespace gradwell {

// A file of web/, as it was when this was built. Empty if there is none of that name.
std::string_view WebFile(std::string_view name);

}  // namespace gradwell
