#pragma once

#include <string>
#include <string_view>

namespace gradwell {

// In hexadecimal.
std::string Sha256(std::string_view bytes);
// Takes a time that says nothing of where the two differ.
bool IsSameSecret(std::string_view a, std::string_view b);
// The file's text, less the line break at its end.
std::string ReadSecret(const std::string& path);

// The secret that a cluster's processes share, or none. No message ever holds it.
class Token {
 public:
  Token() = default;
  // Throws InvalidArgument unless the text could stand in an HTTP header.
  explicit Token(std::string text);

  static Token FromFile(const std::string& path);
  // Writes a random one that only this user can read, unless the file exists. Of several processes
  // that do so at once, one succeeds.
  static void MakeFile(const std::string& path);

  bool empty() const { return text_.empty(); }
  const std::string& text() const { return text_; }

  // Proves that whoever wrote the text had the token. Empty if there is none.
  std::string Sign(std::string_view text) const;
  // What stands for the token in frames. Those go to whatever address the store lists, so this
  // opens no HTTP port.
  std::string pass() const { return Sign("frames"); }

 private:
  std::string text_;
};

}  // namespace gradwell
