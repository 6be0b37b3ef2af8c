#include "data/byte_source.h"

#include <fcntl.h>
#define ZLIB_CONST
#include <zlib.h>

#include <array>

#include "base/fail.h"
#include "base/interrupt.h"

namespace gradwell {

void ByteSource::CloseGzip::operator()(gzFile_s* gzip) const { gzclose(gzip); }

ByteSource::ByteSource(const std::string& path, uint64_t offset)
    : file_(File::Open(path)), offset_(offset) {
  std::array<std::byte, 2> magic{};
  file_.ReadAt(0, magic);
  if (AsText(magic) != "\x1f\x8b") return;
  gzip_.reset(gzdopen(fcntl(file_.fd(), F_DUPFD_CLOEXEC, 0), "rb"));
  if (!gzip_) Fail<ResourceExhausted>("cannot start to uncompress {}", path);
  gzbuffer(gzip_.get(), 128 * kKiB);
  gzseek(gzip_.get(), static_cast<z_off_t>(offset), SEEK_SET);
}

size_t ByteSource::Read(MutableBytes out) {
  ThrowIfInterrupted();
  const size_t size =
      gzip_ ? gzfread(out.data(), 1, out.size(), gzip_.get()) : file_.ReadAt(offset_, out);
  offset_ += size;
  int error = Z_OK;
  if (gzip_) gzerror(gzip_.get(), &error);
  if (error != Z_OK) {
    Fail("{}: the gzip data is {} after about {} bytes of text", file_.path(),
         error == Z_BUF_ERROR ? "cut short" : "damaged", offset_);
  }
  return size;
}

}  // namespace gradwell
