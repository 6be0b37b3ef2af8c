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

  // Both throw InvalidArgument if the file cannot be read.
  static FileStamp Of(const std::string& path);
  bool Matches(const std::string& path) const;
};

}  // namespace gradwell
