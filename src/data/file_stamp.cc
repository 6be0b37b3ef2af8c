#include "data/file_stamp.h"

#include <algorithm>
#include <array>

#include "base/checksum.h"
#include "base/input_file.h"

namespace gradwell {
namespace {

// Checkpoints hold the result, so this never changes. The last piece ends the file.
uint64_t SampleOf(InputFile& file, uint64_t size) {
  constexpr uint64_t kPieces = 16;
  std::array<std::byte, 4 * kKiB> buffer{};
  const std::span piece = std::span(buffer).first(std::min<uint64_t>(size, buffer.size()));
  const uint64_t last = size - piece.size();
  Checksum checksum;
  for (uint64_t i = 0; i < kPieces; ++i)
    checksum.Add(piece.first(file.ReadAt(last * i / (kPieces - 1), piece)));
  return checksum.value() | 1;
}

}  // namespace

FileStamp FileStamp::Of(const std::string& path) {
  InputFile file = InputFile::Open(path);
  return {file.size(), file.modified_at(), SampleOf(file, file.size())};
}

FileStamp FileStamp::OfStart(const std::string& path, uint64_t size) {
  InputFile file = InputFile::Open(path);
  return {size, file.modified_at(), SampleOf(file, size)};
}

// A copy has another time.
bool FileStamp::Matches(const std::string& path) const {
  InputFile file = InputFile::Open(path);
  return file.size() == size &&
         (sample == 0 || file.modified_at() == time || SampleOf(file, size) == sample);
}

}  // namespace gradwell
