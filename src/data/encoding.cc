#include "data/encoding.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <vector>
#include "base/fail.h"
#include "base/utf8.h"
#include "data/text.h"

namespace gradwell {
namespace {

struct Traits {
  const char* name;  // iconv knows it too.
  std::string_view byte_order_mark;
  size_t unit_bytes;
};

constexpr std::array<Traits, 4> kTraits = {{
    {"utf-8", "\xef\xbb\xbf", 1},
    {"utf-16le", "\xff\xfe", 2},
    {"utf-16be", "\xfe\xff", 2},
    {"windows-1252", "", 1},
}};

const Traits& TraitsOf(Encoding encoding) { return kTraits.at(static_cast<size_t>(encoding)); }

bool IsAscii(char c) { return static_cast<uint8_t>(c) < 0x80; }

// Western text has its accents among plain letters. A long run of other bytes is another script,
// and a line that is good UTF-8 shows that the rest is damaged UTF-8.
bool LooksLikeWindows1252(std::string_view text) {
  constexpr size_t kLongestRun = 3;
  size_t run = 0;
  bool has_accents = false;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1, run = 0) {
    end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view line = text.substr(start, end - start);
    if (std::all_of(line.begin(), line.end(), IsAscii)) continue;
    if (IsUtf8Text(line)) return false;
    for (const char c : line) {
      run = IsAscii(c) ? 0 : run + 1;
      if (run > kLongestRun) return false;
    }
    has_accents = true;
  }
  return has_accents;
}

iconv_t OpenConverter(const char* encoding) {
  iconv_t converter = iconv_open("utf-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    Fail<Error>("this system's iconv cannot read {} (install glibc's gconv modules)", encoding);
  return converter;
}

}  // namespace

std::string_view EncodingName(Encoding encoding) { return TraitsOf(encoding).name; }

Encoding EncodingNamed(std::string_view name) {
  std::vector<std::string> names;
  for (const Traits& traits : kTraits) {
    if (EqualIgnoringCase(name, traits.name)) return static_cast<Encoding>(names.size());
    names.emplace_back(traits.name);
  }
  Fail("there is no encoding {}; there are {}", Quoted(name), ListSome(names));
}

Encoding DetectEncoding(std::string_view start, bool is_whole_file) {
  for (const Encoding marked : {Encoding::kUtf8, Encoding::kUtf16Le, Encoding::kUtf16Be}) {
    if (ByteOrderMarkBytes(start, marked) > 0) return marked;
  }
  if (start.size() >= 4 && (start[0] == 0) != (start[1] == 0) &&
      (start[0] == 0) == (start[2] == 0) && (start[1] == 0) == (start[3] == 0)) {
    return start[0] == 0 ? Encoding::kUtf16Be : Encoding::kUtf16Le;
  }
  // The sample may end inside a character.
  while (!is_whole_file && !start.empty() && !IsAscii(start.back())) start.remove_suffix(1);
  return LooksLikeWindows1252(start) ? Encoding::kWindows1252 : Encoding::kUtf8;
}

size_t ByteOrderMarkBytes(std::string_view start, Encoding encoding) {
  const std::string_view mark = TraitsOf(encoding).byte_order_mark;
  return start.starts_with(mark) ? mark.size() : 0;
}

size_t EncodedBytes(std::string_view text, Encoding encoding) {
  if (encoding == Encoding::kUtf8) return text.size();
  size_t units = 0;
  for (const char c : text) {
    const bool starts_character = (c & 0xc0) != 0x80;
    const bool needs_surrogates = (c & 0xf8) == 0xf0;
    units += static_cast<size_t>(starts_character) + static_cast<size_t>(needs_surrogates);
  }
  return units * TraitsOf(encoding).unit_bytes;
}

Decoder::Decoder(Encoding encoding)
    : unit_bytes_(TraitsOf(encoding).unit_bytes),
      converter_(OpenConverter(TraitsOf(encoding).name), iconv_close) {}

void Decoder::Append(std::string_view piece, std::string& out) {
  constexpr size_t kMostGrowth = 3;
  pending_ += piece;
  char* from = pending_.data();
  size_t left = pending_.size();
  size_t room = kMostGrowth * left;
  out.resize(out.size() + room);
  char* to = out.data() + out.size() - room;
  while (left > 0 && iconv(converter_.get(), &from, &left, &to, &room) == static_cast<size_t>(-1)) {
    if (errno == EINVAL && !piece.empty()) break;  // The next piece has the rest of it.
    *to++ = '\xff';
    --room;
    from += std::min(unit_bytes_, left);
    left -= std::min(unit_bytes_, left);
  }
  out.resize(out.size() - room);
  pending_.erase(0, pending_.size() - left);
}

}  // namespace gradwell
