#include "base/json.h"

#include <nlohmann/json.hpp>

namespace gradwell {

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace gradwell
