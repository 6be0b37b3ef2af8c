#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace gradwell {

using Json = nlohmann::ordered_json;

// On one line. Text that is not UTF-8 gets replacement characters.
std::string Dump(const Json& json);

}  // namespace gradwell
