// Files. Every failure throws an error that names the path.
#pragma once

#include <cstdint>
#include <string>

#include "base/bytes.h"
#include "base/descriptor.h"

namespace gradwell {

// Throws "cannot VERB PATH", with what errno says.
[[noreturn]] void FailTo(std::string_view verb, std::string_view path);

// For mkstemp() and its kin: under $TMPDIR, or /var/tmp.
std::string TemporaryNameTemplate();

class File {
 public:
  // Opens a regular file for reading.
  static File Open(const std::string& path);
  // Creates a file that must not exist yet, for writing.
  static File Create(const std::string& path);
  // A nameless file, which is gone once closed, even after a crash.
  static File Temporary();
  static File TemporaryIn(const std::string& directory);

  // Fills `out` unless the file ends first, and returns the number of bytes read.
  size_t ReadAt(uint64_t offset, MutableBytes out) const;
  void Append(Bytes bytes);
  void WriteAt(uint64_t offset, Bytes bytes);
  void Sync();
  uint64_t Size() const;
  // Of its last change, in nanoseconds since 1970.
  int64_t ModifiedAt() const;

  const std::string& path() const { return path_; }
  int fd() const { return fd_.get(); }

 private:
  File(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}
  static File Nameless(std::string path_template);

  Descriptor fd_;
  std::string path_;
};

// A whole file, mapped read-only. A bucket's is downloaded first.
class MappedFile {
 public:
  // A copy is safe from whatever happens to the file later. kCopy makes it in memory, and
  // kMapCopy in a temporary file.
  enum class Access { kMap, kCopy, kMapCopy };

  explicit MappedFile(const std::string& path, Access access = Access::kMap);
  explicit MappedFile(const File& file, Access access = Access::kMap);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  Bytes bytes() const { return bytes_; }

 private:
  MutableBytes bytes_;
};

}  // namespace gradwell
