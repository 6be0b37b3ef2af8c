#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/file.h"

struct gzFile_s;

namespace gradwell {

// A file's bytes in order, uncompressed if its contents (whatever its name) are gzip.
class ByteSource {
 public:
  explicit ByteSource(const std::string& path, uint64_t offset = 0);

  // Fills `out` unless the file ends first. Throws InvalidArgument for damaged gzip data, and
  // Interrupted after Ctrl-C.
  size_t Read(MutableBytes out);

  bool compressed() const { return gzip_ != nullptr; }
  uint64_t stored_bytes() const { return file_.Size(); }

 private:
  struct CloseGzip {
    void operator()(gzFile_s* gzip) const;
  };

  File file_;
  uint64_t offset_;
  std::unique_ptr<gzFile_s, CloseGzip> gzip_;
};

}  // namespace gradwell
