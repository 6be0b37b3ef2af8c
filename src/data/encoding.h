// The encodings of text files. All text is UTF-8 once it has been read.
#pragma once

#include <iconv.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace gradwell {

// Stored datasets use these numbers.
enum class Encoding { kUtf8, kUtf16Le, kUtf16Be, kWindows1252 };

// As --encoding spells it.
std::string_view EncodingName(Encoding encoding);
// Throws InvalidArgument.
Encoding EncodingNamed(std::string_view name);

// From a file's first bytes. What fits no other is UTF-8, whose reader names the line at fault.
Encoding DetectEncoding(std::string_view start, bool is_whole_file);
// Zero if the file has none.
size_t ByteOrderMarkBytes(std::string_view start, Encoding encoding);

// How many bytes of the file gave this decoded text.
size_t EncodedBytes(std::string_view text, Encoding encoding);

// Turns a stream into UTF-8, piece by piece. What is no character becomes a byte that UTF-8 never
// has, so that it is reported in its line.
class Decoder {
 public:
  explicit Decoder(Encoding encoding);

  // An empty piece ends the stream.
  void Append(std::string_view piece, std::string& out);

 private:
  size_t unit_bytes_;
  std::unique_ptr<void, decltype(&iconv_close)> converter_;
  std::string pending_;
};

}  // namespace gradwell
