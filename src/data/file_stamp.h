#pragma once

#include <cstdint>
#include <string>

namespace gradwell {

// Tells whether a file has changed since it was trained on, without reading all of it again.
struct FileStamp {
  uint64_t size = 0;
  int64_t time = 0;
  // A checksum of up to 64 KiB from all over the file. Checkpoint format 1 has 0.
  uint64_t sample = 0;

  // All throw InvalidArgument if the file cannot be read.
  static FileStamp Of(const std::string& path);
  // As it would have been when the file had only that size, but for the time.
  static FileStamp OfStart(const std::string& path, uint64_t size);
  bool Matches(const std::string& path) const;
};

}  // namespace gradwell
