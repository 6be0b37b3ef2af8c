#include "base/json.h"

#include "base/json_library.h"

namespace gradwell {

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace gradwell
