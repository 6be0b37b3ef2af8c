#include "base/utf8.h"

#include <boost/locale/utf.hpp>

#include <cstdint>
#include <cstring>

namespace gradwell {
namespace {

// Skips plain ASCII eight bytes at a time.
const char* SkipAscii(const char* at, const char* end) {
  for (uint64_t word = 0; end - at >= 8; at += sizeof word) {
    std::memcpy(&word, at, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  return at;
}

}  // namespace

bool IsUtf8Text(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return false;
  using Traits = boost::locale::utf::utf_traits<char>;
  const char* end = text.data() + text.size();
  for (const char* at = SkipAscii(text.data(), end); at != end;) {
    if (!boost::locale::utf::is_valid_codepoint(Traits::decode(at, end))) return false;
  }
  return true;
}

}  // namespace gradwell
