// PaddlePaddle's RecordIO: chunks of length-prefixed records, each with a checksum and perhaps
// compressed. docs/data-formats.md gives the layout.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace gradwell {

constexpr size_t kMaxChunkBytes = size_t{256} << 20;

bool LooksLikeRecordIo(std::string_view start);

// One chunk's records.
class RecordIoChunk {
 public:
  // Returns the file's next `size` bytes from the chunk's start, or fewer at the end of the file.
  using Peek = std::function<std::string_view(size_t size)>;

  // Replaces the contents, and returns the bytes that the chunk takes in the file. Throws
  // InvalidArgument, which says what is wrong with it.
  size_t Load(const Peek& peek);

  bool empty() const { return untaken_.empty(); }
  // Valid until the next Load().
  std::string_view Take();

 private:
  void CheckCount(size_t count) const;

  std::string payload_;
  std::string_view untaken_;  // Of the payload.
};

}  // namespace gradwell
