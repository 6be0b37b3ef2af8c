// PaddlePaddle's RecordIO: chunks of length-prefixed records, each with a checksum and perhaps
// compressed. docs/data-formats.md gives the layout.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gradwell {

constexpr size_t kMaxChunkBytes = size_t{1} << 30;

bool LooksLikeRecordIo(std::string_view start);

// One chunk's records.
class RecordIoChunk {
 public:
  // Returns the file's next `size` bytes from the chunk's start, or fewer at the end of the file.
  using Peek = std::function<std::string_view(size_t size)>;

  // Replaces the contents, and returns the bytes that the chunk takes in the file. Throws
  // InvalidArgument, which says what is wrong with it.
  size_t Load(const Peek& peek);

  bool empty() const { return next_ == records_.size(); }
  // Valid until the next Load().
  std::string_view Take() { return records_.at(next_++); }

 private:
  void Split(size_t count);

  std::string payload_;
  std::vector<std::string_view> records_;
  size_t next_ = 0;
};

}  // namespace gradwell
