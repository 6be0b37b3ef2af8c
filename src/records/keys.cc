#include "records/keys.h"

#include "base/fail.h"
#include "base/utf8.h"

namespace gradwell::keys {

std::string DatasetNameIn(std::string_view prefix, const std::string& key) {
  return key.substr(prefix.size(), key.rfind('/') - prefix.size());
}

void CheckName(std::string_view what, std::string_view name) {
  constexpr size_t kMaxBytes = 512;
  if (name.empty() || name.size() > kMaxBytes || !IsUtf8Text(name)) {
    Fail("the name of {} must be 1 to {} bytes of UTF-8 text", what, kMaxBytes);
  }
}

}  // namespace gradwell::keys
