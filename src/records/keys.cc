#include "records/keys.h"

#include "base/fail.h"
#include "base/utf8.h"

namespace gradwell::keys {

void CheckName(std::string_view what, std::string_view name) {
  constexpr size_t kMaxBytes = 512;
  if (name.empty() || name.size() > kMaxBytes || !IsUtf8Text(name)) {
    Fail("the name of {} must be 1 to {} bytes of UTF-8 text", what, kMaxBytes);
  }
}

}  // namespace gradwell::keys
