#include "data/file_stamp.h"

#include <algorithm>
#include <array>

#include "base/checksum.h"
#include "base/file.h"

namespace gradwell {
namespace {

// Checkpoints hold the result, so this never changes. The last piece ends the file.
uint64_t SampleOf(const File& file) {
  constexpr uint64_t kPieces = 16;
  std::array<std::byte, 4 * kKiB> piece{};
  const uint64_t size = file.Size();
  const uint64_t last = size - std::min<uint64_t>(size, piece.size());
  Checksum checksum;
  for (uint64_t i = 0; i < kPieces; ++i)
    checksum.Add(std::span(piece).first(file.ReadAt(last * i / (kPieces - 1), piece)));
  return checksum.value() | 1;
}

}  // namespace

FileStamp FileStamp::Of(const std::string& path) {
  const File file = File::Open(path);
  return {file.Size(), file.ModifiedAt(), SampleOf(file)};
}

// A copy has another time.
bool FileStamp::Matches(const std::string& path) const {
  const File file = File::Open(path);
  return file.Size() == size &&
         (sample == 0 || file.ModifiedAt() == time || SampleOf(file) == sample);
}

}  // namespace gradwell
