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

// The secret that a cluster's processes share, or none. No error message ever holds it.
class Token {
 public:
  static constexpr size_t kRandomLength = 64;  // Of those that MakeFile() writes.

  Token() = default;
  // Throws InvalidArgument unless the text could stand in an HTTP header. `default_file` is where
  // it came from, if it is the user's default.
  explicit Token(std::string text, std::string default_file = {});

  static Token FromFile(const std::string& path);
  // Writes a random one that only this user can read, unless the file exists. Of several processes
  // that do so at once, one succeeds.
  static void MakeFile(const std::string& path);

  bool empty() const { return text_.empty(); }
  const std::string& text() const { return text_; }
  // Whether it was taken for want of one that the user gave. See net/token_proof.h.
  bool is_default() const { return !default_file_.empty(); }
  const std::string& default_file() const { return default_file_; }

  // What to tell the user when a cluster's daemons have another token than this.
  std::string DescribeMismatch() const;
  // "#token=...", which signs the dashboard in and which browsers send to no server. Empty but for
  // a default token, since the user knows any other.
  std::string LinkFragment() const;

  // Proves that whoever wrote the text had the token. Empty if there is none.
  std::string Sign(std::string_view text) const;
  // What stands for the token in frames. Those go to whatever address the store lists, so this
  // opens no HTTP port.
  std::string pass() const { return Sign("frames"); }

 private:
  std::string text_;
  std::string default_file_;
};

}  // namespace gradwell
