#include "data/recordio.h"

#include <snappy.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "base/bytes.h"
#include "base/fail.h"

namespace gradwell {
namespace {

constexpr uint32_t kMagic = 0x01020304;
constexpr size_t kWordBytes = sizeof(uint32_t);
constexpr size_t kHeaderBytes = 5 * kWordBytes;

enum class Compressor : uint32_t { kNone, kSnappy, kGzip };

struct ChunkHeader {
  uint32_t checksum;
  Compressor compressor;
  uint32_t size;
  uint32_t count;
};

uint32_t WordAt(std::string_view bytes, size_t index) {
  uint32_t word = 0;
  std::memcpy(&word, &bytes[index * kWordBytes], kWordBytes);
  return word;
}

// Two writers share the magic and order the other words differently. The checksum tells which.
ChunkHeader FindHeader(const RecordIoChunk::Peek& peek) {
  const std::string_view bytes = peek(kHeaderBytes);
  if (bytes.size() < kHeaderBytes) Fail("is cut short");
  if (!LooksLikeRecordIo(bytes)) Fail("does not start with the magic number");
  const auto word = [&](size_t index) { return WordAt(bytes, index); };
  std::array<ChunkHeader, 2> readings = {{
      {word(1), Compressor{word(2)}, word(3), word(4)},  // The original.
      {word(2), Compressor{word(3)}, word(4), word(1)},  // Paddle Fluid's.
  }};
  const char* fault = "has a damaged header";
  for (const ChunkHeader& header : readings) {
    if (header.compressor > Compressor::kGzip || header.size > kMaxChunkBytes) continue;
    const std::string_view stored = peek(kHeaderBytes + header.size).substr(kHeaderBytes);
    if (stored.size() < header.size) {
      fault = "is cut short";
    } else if (crc32_z(0, reinterpret_cast<const Bytef*>(stored.data()), stored.size()) ==
               header.checksum) {
      return header;
    } else {
      fault = "does not match its checksum";
    }
  }
  throw InvalidArgument(fault);
}

// Returns room for `size` more bytes.
char* Grow(std::string& out, size_t size) {
  if (out.size() + size > kMaxChunkBytes)
    Fail("unpacks to more than {} MiB", kMaxChunkBytes / kMiB);
  out.resize(out.size() + size);
  return out.data() + out.size() - size;
}

// Snappy's framing format. Each frame's own checksum is skipped, since the chunk's covers it.
void UnpackSnappy(std::string_view stored, std::string& out) {
  constexpr uint32_t kCompressed = 0;
  constexpr uint32_t kPlain = 1;
  constexpr uint32_t kFirstSkippable = 0x80;
  constexpr size_t kMaxFrameBytes = 64 * kKiB;  // Unpacked. It is the format's own limit.
  constexpr const char* kDamaged = "holds damaged Snappy data";
  while (!stored.empty()) {
    if (stored.size() < kWordBytes) throw InvalidArgument(kDamaged);
    const uint32_t type = WordAt(stored, 0) & 0xff;
    const size_t size = WordAt(stored, 0) >> 8;
    std::string_view frame = stored.substr(kWordBytes, size);
    if (frame.size() < size) throw InvalidArgument(kDamaged);
    stored.remove_prefix(kWordBytes + size);
    if (type >= kFirstSkippable) continue;
    if ((type != kCompressed && type != kPlain) || size < kWordBytes)
      throw InvalidArgument(kDamaged);
    frame.remove_prefix(kWordBytes);
    size_t length = 0;
    if (type == kPlain) {
      frame.copy(Grow(out, frame.size()), frame.size());
    } else if (!snappy::GetUncompressedLength(frame.data(), frame.size(), &length) ||
               length > kMaxFrameBytes ||
               !snappy::RawUncompress(frame.data(), frame.size(), Grow(out, length))) {
      throw InvalidArgument(kDamaged);
    }
  }
}

void UnpackGzip(std::string_view stored, std::string& out) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  constexpr uInt kStepBytes = 64 * kKiB;
  if (stored.empty()) return;
  z_stream stream = {.next_in = reinterpret_cast<const Bytef*>(stored.data()),
                     .avail_in = static_cast<uInt>(stored.size())};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) Fail<ResourceExhausted>("cannot start zlib");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ending(&stream, inflateEnd);
  int status = Z_OK;
  while (status == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(Grow(out, kStepBytes));
    stream.avail_out = kStepBytes;
    status = inflate(&stream, Z_NO_FLUSH);
    out.resize(out.size() - stream.avail_out);
  }
  if (status != Z_STREAM_END) Fail("holds damaged gzip data");
}

}  // namespace

bool LooksLikeRecordIo(std::string_view start) {
  return start.size() >= kWordBytes && WordAt(start, 0) == kMagic;
}

size_t RecordIoChunk::Load(const Peek& peek) {
  untaken_ = {};
  payload_.clear();
  const ChunkHeader header = FindHeader(peek);
  const std::string_view stored = peek(kHeaderBytes + header.size).substr(kHeaderBytes);
  switch (header.compressor) {
    case Compressor::kNone: payload_ = stored; break;
    case Compressor::kSnappy: UnpackSnappy(stored, payload_); break;
    case Compressor::kGzip: UnpackGzip(stored, payload_); break;
  }
  CheckCount(header.count);
  untaken_ = payload_;
  return kHeaderBytes + header.size;
}

// The checksum does not cover the count, so the records must fill the payload exactly.
void RecordIoChunk::CheckCount(size_t count) const {
  std::string_view rest = payload_;
  size_t found = 0;
  for (; rest.size() >= kWordBytes && WordAt(rest, 0) <= rest.size() - kWordBytes; ++found)
    rest.remove_prefix(kWordBytes + WordAt(rest, 0));
  if (!rest.empty() || found != count)
    Fail("does not hold the {} records that its header promises", count);
}

std::string_view RecordIoChunk::Take() {
  const std::string_view record = untaken_.substr(kWordBytes, WordAt(untaken_, 0));
  untaken_.remove_prefix(kWordBytes + record.size());
  return record;
}

}  // namespace gradwell
